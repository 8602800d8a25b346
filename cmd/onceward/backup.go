package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/config"
)

func init() { commands = append(commands, backupCommand, restoreCommand) }

func backupCommand() *cobra.Command {
	o := newOperator(&cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a SQLite database to a new file, while it is in use",
		Long: `Copy a SQLite database to a new file, while it is in use.

The copy is of one moment, and has your own tables too. It appears only once it is complete and
checked, never replaces a file, and only its owner can read it.`,
		Args: cobra.ExactArgs(1),
	})
	o.ValidArgsFunction = nil // the shell offers files
	return o.withConfig(func(ctx context.Context, t *cli.Terminal, cfg *config.Config, args []string) error {
		return t.Backup(ctx, cfg.Database, args[0])
	})
}

func restoreCommand() *cobra.Command {
	o := newOperator(&cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup in place of a SQLite database that nothing has open",
		Long: `Put a backup in place of a SQLite database that nothing has open. The old one is kept beside it.

Every job and key since the backup is forgotten. Those jobs can run again, with the same id, and
repeat their calls to the outside.`,
		Args: cobra.ExactArgs(1),
	})
	o.ValidArgsFunction = nil // the shell offers files
	yes := o.Flags().BoolP("yes", "y", false, "do not ask first")
	return o.withConfig(func(ctx context.Context, t *cli.Terminal, cfg *config.Config, args []string) error {
		return t.Restore(ctx, cfg.Database, args[0], *yes)
	})
}
