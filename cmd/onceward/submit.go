package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/cli"
)

func init() { commands = append(commands, submitCommand) }

func submitCommand() *cobra.Command {
	o := newOperator(&cobra.Command{
		Use:   "submit TYPE",
		Short: "Store one job, or one for each line of a JSON Lines file",
		Long: `Store one job, or one for each line of a JSON Lines file. serve runs them.

It is always safe to run again: a key that is stored already makes no second job.`,
		Example: `  onceward submit credit --key payment-42 --data '{"account": 7, "amount": 100}' --wait
  onceward submit credit --file payments.jsonl --key-field id`,
		Args: cobra.ExactArgs(1),
	})
	o.ValidArgsFunction = o.completeType
	var load cli.Load
	job, set := &load.Job, o.Flags()
	set.StringVar(&job.Key, "key", "", "the job's `key`")
	data := set.String("data", "", "the job's payload, as `JSON`")
	payload := set.String("payload", "", "`file` with the job's payload, or - for standard input")
	wait := set.Bool("wait", false, "wait until the job has ended")
	timeout := set.Duration("timeout", time.Minute, "how long --wait may take")
	set.StringVar(&load.File, "file", "", "JSON Lines `file` with a payload on each line, or - for standard input")
	set.StringVar(&load.KeyField, "key-field", "", "each line's key: a `field`'s name or a JSON Pointer")
	set.StringVar(&load.OrderKeyField, "order-key-field", "", "the `field` with each line's order key")
	set.StringVar(&load.TenantField, "tenant-field", "", "the `field` with each line's tenant")
	set.BoolVar(&load.Verbose, "verbose", false, "list the new and repeated lines too")
	set.StringVar(&job.Tenant, "tenant", "", "the `tenant` (default the one with no name)")
	set.StringVar(&job.OrderKey, "order-key", "", "jobs that share this `key` run one at a time, in order")
	set.IntVar(&job.Priority, "priority", 0, "from -2 to 2; the higher start first")
	set.Var(cli.Moment{Time: &job.RunAt, Ahead: true}, "run-at", "not before a time (RFC 3339) or a delay (15m, 2h, 7d)")
	o.PreRunE = func(*cobra.Command, []string) error {
		one, many := set.Changed("key") && (set.Changed("data") || set.Changed("payload")), set.Changed("file") && set.Changed("key-field")
		if !one && !many {
			return errors.New("give --key with --data or --payload for one job, or --file with --key-field for many")
		}
		return nil
	}
	for _, group := range [][]string{
		{"data", "payload", "file"}, {"key", "file"}, {"wait", "file"},
		{"key", "key-field"}, {"key", "order-key-field"}, {"key", "tenant-field"},
		{"order-key", "order-key-field"}, {"tenant", "tenant-field"},
	} {
		o.MarkFlagsMutuallyExclusive(group...)
	}
	return o.does(func(ctx context.Context, s *cli.Session, args []string) error {
		if job.Type, job.Payload = args[0], []byte(*data); load.File != "" {
			return s.SubmitLines(ctx, load)
		}
		if !*wait {
			*timeout = 0
		} else if *timeout <= 0 {
			return errors.New("--timeout must be above zero")
		}
		return s.Submit(ctx, *job, *payload, *timeout)
	})
}
