package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/evidence"
)

func init() { commands = append(commands, checkCommand) }

func checkCommand() *cobra.Command {
	c := check.Defaults()
	var sample sampleFlags
	cmd := &cobra.Command{
		Use:   "check [flags] -- COMMAND...",
		Short: "Crash-test a RabbitMQ consumer, written in any language",
		Long: `Crash-test a RabbitMQ consumer, written in any language.

COMMAND is started with AMQP_URL pointing at a proxy. It is sent the sample message under
fresh keys, given duplicates, and killed at awkward moments. Each key must have exactly one
effect. The key is the message_id, and replaces ` + check.Placeholder + ` in the body and the headers.

The effects are real: use a test database, and a queue that nothing else uses.

Exit codes: 0 sound in these trials, 1 faulty, 2 could not judge.`,
		Example: `  onceward check --broker amqp://guest:guest@localhost/ --queue payments \
    --message payment.json --database ledger.db \
    --count 'SELECT count(*) FROM ledger WHERE op = @key' --out evidence -- node consumer.js`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			c.Command, c.Invocation = args, append([]string{"onceward"}, os.Args[1:]...)
			if c.Message, err = sample.read(); err != nil {
				return couldNotJudge(cmd, err)
			}
			result, err := check.Run(cmd.Context(), c, cmd.ErrOrStderr())
			if err != nil {
				return couldNotJudge(cmd, err)
			}
			evidence.PrintTable(cmd.OutOrStdout(), result.Summary, result.Records)
			fmt.Fprintln(cmd.OutOrStdout(), "Report:", filepath.Join(c.Out, evidence.ReportFile))
			return &exitError{code: int(result.Verdict)}
		},
	}
	cmd.SetFlagErrorFunc(couldNotJudge)
	set := cmd.Flags()
	set.SetInterspersed(false)
	set.SortFlags = false
	set.StringVar(&c.Broker, "broker", "", "amqp:// `URL` of the broker")
	set.StringVar(&c.Queue, "queue", "", "`name` of the queue that the consumer reads")
	set.StringVar(&sample.file, "message", "", "`file` with the body of a message that has one effect")
	set.StringVar(&c.Database, "database", "", "SQLite file or postgres:// `URL` where the effects are")
	set.StringVar(&c.Count, "count", "", "`SQL` that counts the effects of @key")
	set.StringVar(&c.CountCommand, "count-command", "", "instead of SQL, a shell `command` that prints the count for $"+check.KeyVariable)
	set.StringVar(&c.Out, "out", "", "new or empty `directory` for the evidence")
	set.StringVar(&c.BrokerEnv, "broker-env", c.BrokerEnv, "`variable` from which the consumer takes the broker's URL")
	set.StringVar(&c.DatabaseEnv, "database-env", "", "`variable` from which it takes PostgreSQL's URL; adds a kill after each commit")
	set.StringArrayVar(&sample.headers, "header", nil, "message header as `name=value`; may be repeated")
	set.StringVar(&sample.contentType, "content-type", "", "the message's content `type` (default application/json for JSON)")
	set.StringVar(&sample.otherFile, "other-message", "", "`file` with a second valid body (default: the first, slightly changed)")
	set.IntVar(&c.Kills, "kills", c.Kills, "`number` of moments at which to kill")
	set.IntVar(&c.Rounds, "rounds", c.Rounds, "`number` of races between two instances")
	set.StringSliceVar(&c.Skip, "skip", nil, "`trials` to leave out: "+strings.Join(check.Skippable(), ", "))
	set.DurationVar(&c.Settle, "settle", c.Settle, "how long to wait for the next missing effect before it counts as lost")
	set.DurationVar(&c.Timeout, "timeout", c.Timeout, "how long to wait for a start, an acknowledgement or a count")
	return cmd
}

// couldNotJudge keeps a mistake on the command line from exiting with 1, which means faulty.
func couldNotJudge(_ *cobra.Command, err error) error {
	return &exitError{code: int(check.Undecided), err: fmt.Errorf("could not judge: %w", err)}
}

type sampleFlags struct {
	file, otherFile, contentType string
	headers                      []string
}

func (f sampleFlags) read() (m check.Message, err error) {
	if f.file == "" {
		return m, errors.New("--message is required")
	}
	m.ContentType, m.Headers = f.contentType, map[string]string{}
	for _, header := range f.headers {
		name, value, found := strings.Cut(header, "=")
		if !found || name == "" {
			return m, errors.New("--header must be name=value")
		}
		m.Headers[name] = value
	}
	if m.Body, err = readSample(f.file); err == nil && f.otherFile != "" {
		m.Other, err = readSample(f.otherFile)
	}
	return m, err
}

func readSample(path string) ([]byte, error) {
	const limit = 16 << 20
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	body, err := io.ReadAll(io.LimitReader(file, limit+1))
	if len(body) > limit {
		return nil, fmt.Errorf("%s is over 16 MiB, RabbitMQ's limit for a message", path)
	}
	return body, err
}
