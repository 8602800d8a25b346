package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Config describes the consumer to judge. Start from Defaults.
type Config struct {
	// Command starts the consumer, with the proxy's URL in the variable BrokerEnv.
	Command   []string
	BrokerEnv string
	Broker    string
	Queue     string
	Message   Message

	// Either Count is SQL for Database, or CountCommand is for the shell.
	Database, Count, CountCommand string
	// DatabaseEnv, if set, names the variable through which the consumer is led to a tap on Database.
	DatabaseEnv string

	// Kills is the number of moments in the sweep, and Rounds the number of races.
	Kills, Rounds int
	// Skip names trials to leave out.
	Skip []string
	// Settle is how long to wait for the next missing effect before it counts as lost.
	Settle time.Duration
	// Timeout bounds every other wait. When it passes, nothing is judged.
	Timeout time.Duration

	// Out is the directory for the evidence, and Invocation the words of the command line that it shows.
	Out        string
	Invocation []string
}

// Defaults has every setting that does not describe the consumer.
func Defaults() Config {
	return Config{BrokerEnv: "AMQP_URL", Kills: 16, Rounds: 20, Settle: 30 * time.Second, Timeout: time.Minute}
}

func (c Config) validate() error {
	switch {
	case len(c.Command) == 0:
		return errors.New("give the consumer's command after --")
	case c.Broker == "" || c.Queue == "" || c.Out == "" || c.BrokerEnv == "":
		return errors.New("--broker, --queue and --out are required, and --broker-env cannot be empty")
	case len(c.Queue) > 255:
		return errors.New("--queue is longer than 255 bytes")
	case (c.Count == "") == (c.CountCommand == ""):
		return errors.New("give either --count with --database, or --count-command")
	case c.Count != "" && c.Database == "":
		return errors.New("--count needs --database: a SQLite file or a postgres:// URL")
	case c.DatabaseEnv != "" && !isPostgres(c.Database):
		return errors.New("--database-env needs a postgres:// URL in --database")
	case c.Kills < 1 || c.Rounds < 1 || c.Kills > maxRuns || c.Rounds > maxRuns:
		return fmt.Errorf("--kills and --rounds must be from 1 to %d", maxRuns)
	case c.Settle <= 0 || c.Timeout <= 0:
		return errors.New("--settle and --timeout must be positive")
	}
	for _, name := range c.Skip {
		if !slices.Contains(Skippable(), name) {
			return fmt.Errorf("--skip %q: choose from %s", name, strings.Join(Skippable(), ", "))
		}
	}
	return nil
}

const maxRuns = 1000
