package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/doctor"
)

func init() { commands = append(commands, doctorCommand) }

func doctorCommand() *cobra.Command {
	o := newOperator(&cobra.Command{
		Use:   "doctor",
		Short: "Check the config, the database and the queues, and change nothing",
		Long: `Check the config, the database and the queues, and change nothing.

Each finding comes with its remedy. The exit code is 2 if any is a problem.`,
		Args: cobra.NoArgs,
	})
	o.RunE = onTerminal(func(ctx context.Context, t *cli.Terminal, _ []string) error {
		cfg, err := o.load()
		if err != nil {
			return t.Findings(doctor.OfConfig(err))
		}
		cfg.Database.Unprepared = false // it must meet what serve would
		findings := doctor.Examine(ctx, cfg)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return t.Findings(findings)
	})
	return o.Command
}
