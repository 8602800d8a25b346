package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/config"
)

func init() { commands = append(commands, migrateCommand) }

func migrateCommand() *cobra.Command {
	o := newOperator(&cobra.Command{
		Use:   "migrate",
		Short: "Create or update Onceward's tables, and run the setup statements",
		Long: `Create or update Onceward's tables, and run the setup statements.

serve does this as it starts. Where its role may not, run migrate under another role, or give
the output of --sql to someone who may, and start serve with --no-migrate.`,
		Args: cobra.NoArgs,
	})
	printOnly := o.Flags().Bool("sql", false, "print the SQL as one transaction, and change nothing")
	return o.withConfig(func(ctx context.Context, t *cli.Terminal, cfg *config.Config, _ []string) error {
		if *printOnly {
			return t.PrintMigration(ctx, cfg)
		}
		return t.Migrate(ctx, cfg)
	})
}
