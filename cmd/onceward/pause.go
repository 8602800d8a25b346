package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/cli"
)

func init() {
	commands = append(commands,
		pauseCommand("pause", "Stop a type's jobs from starting, in every process and across restarts", true),
		pauseCommand("resume", "Let a paused type's jobs start again", false))
}

func pauseCommand(name, short string, paused bool) func() *cobra.Command {
	return func() *cobra.Command {
		o := newOperator(&cobra.Command{Use: name + " TYPE", Short: short, Args: cobra.ExactArgs(1)})
		o.ValidArgsFunction = o.completeType
		force := o.Flags().Bool("force", false, "accept a type that neither the config nor the database knows")
		return o.does(func(ctx context.Context, s *cli.Session, args []string) error {
			return s.SetPaused(ctx, args[0], paused, *force)
		})
	}
}
