package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/internal/lab/worker"
)

func init() { commands = append(commands, labCommand) }

func labCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "lab",
		Short: "Crash the engine against real servers, and keep the evidence",
		Args:  cobra.NoArgs, // with RunE, this makes a mistyped subcommand an error
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	command.AddCommand(labRunCommand(), &cobra.Command{
		Use:   "list",
		Short: "List the scenarios",
		Args:  cobra.NoArgs,
		RunE:  labList,
	}, &cobra.Command{
		Use:   "verify DIR",
		Short: "Check that no file of a run's evidence was changed, added or removed",
		Args:  cobra.ExactArgs(1),
		RunE:  labVerify,
	}, &cobra.Command{
		Use:    "worker",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(cmd *cobra.Command, _ []string) error { return worker.Main(cmd.Context()) },
	})
	return command
}

func labRunCommand() *cobra.Command {
	const quickTrials = 4
	var options lab.Options
	command := &cobra.Command{
		Use:   "run --out DIR [SCENARIO...]",
		Short: "Run the scenarios, and write their records, a manifest and report.html",
		Long: `Run the named scenarios, or all of them.

With no --database the lab uses SQLite, and a private PostgreSQL if one is installed. With no --broker
it starts a private RabbitMQ if one is installed. It installs nothing, and lists what it could not run.
On servers of yours it makes a schema and queues of its own, removes them, and breaks nothing else.

It exits 0 only if something ran, all that ran held, and every scenario that you named could run.`,
		RunE: func(cmd *cobra.Command, names []string) (err error) {
			if !cmd.Flags().Changed("seed") {
				options.Seed = rand.Uint64N(1e9)
			}
			if options.Quick && !cmd.Flags().Changed("trials") {
				options.Trials = quickTrials
			}
			if options.Program, err = os.Executable(); err != nil {
				return err
			}
			options.Scenarios, options.Progress, options.Table = names, cmd.ErrOrStderr(), cmd.OutOrStdout()
			return lab.Run(cmd.Context(), options)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Out, "out", "", "a new or empty `directory` for the evidence")
	flags.StringVar(&options.Database, "database", "", "a postgres:// `URL` or a SQLite file to run on")
	flags.StringVar(&options.Broker, "broker", "", "an amqp:// `URL` to run on")
	flags.Uint64Var(&options.Seed, "seed", 0, "seed of the amounts, the repeats and the kills (default random)")
	flags.IntVar(&options.Trials, "trials", 20, "number of random kills, each amid 1,000 operations; 4 with --quick; ordered-kills and live-kills each make as many again, up to 40")
	flags.BoolVar(&options.Quick, "quick", false, "run only the quick set")
	_ = command.MarkFlagRequired("out") // the flag exists
	return command
}

func labList(cmd *cobra.Command, _ []string) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SCENARIO\tSET\tWHAT")
	for _, s := range lab.Scenarios() {
		set := "full"
		if s.Quick {
			set = "quick"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", s.Name, set, s.Title)
	}
	return table.Flush()
}

func labVerify(cmd *cobra.Command, args []string) error {
	manifest, err := evidence.Verify(args[0])
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%d files match %s, whose hash is %s\nRuns: %s\n",
		len(manifest.Files), filepath.Join(args[0], evidence.ManifestFile), manifest.SHA256, manifest.Verdicts)
	return nil
}
