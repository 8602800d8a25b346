package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/cli"
)

func init() { commands = append(commands, statusCommand) }

func statusCommand() *cobra.Command {
	o := newOperator(&cobra.Command{
		Use:   "status",
		Short: "Show the jobs of each type, the schedules, the outbox and the workers",
		Args:  cobra.NoArgs,
	})
	o.tenantFlag()
	return o.does(func(ctx context.Context, s *cli.Session, _ []string) error { return s.Status(ctx) })
}
