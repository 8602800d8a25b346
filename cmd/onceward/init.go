package main

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/config"
)

func init() { commands = append(commands, initCommand) }

func initCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a starter config file, unless there is one",
		Args:  cobra.NoArgs,
		RunE: onTerminal(func(_ context.Context, t *cli.Terminal, _ []string) error {
			path, next := cmp.Or(file, os.Getenv("ONCEWARD_CONFIG"), config.DefaultFile), "onceward serve"
			if err := cli.WriteStarter(path); err != nil {
				return err
			}
			if file != "" {
				next += " --config " + cli.Quote(file)
			}
			return t.Answer(map[string]string{"file": path}, func() { t.Say("Wrote %s. To run it: %s", path, next) })
		}),
	}
	cmd.Flags().StringVar(&file, "config", "", "`file` to write (ONCEWARD_CONFIG; default "+config.DefaultFile+")")
	jsonFlag(cmd)
	return cmd
}
