package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/cli"
)

func init() { commands = append(commands, keysCommand) }

func keysCommand() *cobra.Command {
	return commandGroup("keys", "Take over the keys of work that was done before Onceward", keysImportCommand())
}

func keysImportCommand() *cobra.Command {
	o := newOperator(&cobra.Command{
		Use:   "import TYPE",
		Short: "Record keys as done, so that a message or job with one of them is never applied",
		Long: `Record keys as done, so that a message or job with one of them is never applied.

Each key must be exactly what the type takes from a message. It is always safe to run again, also
while workers run, but there is no undo: import only the keys of work that was really applied.`,
		Example: `  onceward keys import credit --sql 'SELECT message_id FROM processed_messages'
  onceward keys import credit --file keys.txt
  onceward keys import credit --file export.csv --column message_id`,
		Args: cobra.ExactArgs(1),
	})
	o.ValidArgsFunction = o.completeType
	var keys cli.Import
	set := o.Flags()
	set.StringVar(&keys.SQL, "sql", "", "a `query` on the same database, whose one column has the keys")
	set.StringVar(&keys.File, "file", "", "`file` with a key on each line and no header, or - for standard input")
	set.StringVar(&keys.Column, "column", "", "read the file as CSV with a header, and take the column of this `name`")
	set.StringVar(&keys.Tenant, "tenant", "", "the `tenant` (default the one with no name)")
	set.BoolVar(&keys.Force, "force", false, "accept a type that neither the config nor the database knows")
	o.MarkFlagsOneRequired("sql", "file")
	o.MarkFlagsMutuallyExclusive("sql", "file")
	o.MarkFlagsMutuallyExclusive("sql", "column")
	return o.does(func(ctx context.Context, s *cli.Session, args []string) error {
		keys.Type = args[0]
		return s.ImportKeys(ctx, keys)
	})
}
