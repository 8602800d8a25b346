// Bench runs Onceward and its peers on the same servers and the same work. See README.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// options are the flags of the run and sweep modes.
type options struct {
	rows, skip, contenders regexp.Regexp
	rounds, pool           int
	scale                  float64
	existing               bool
	profiles, out          string
}

func main() {
	mode, args := "run", os.Args[1:]
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		mode, args = args[0], args[1:]
	}
	if err := dispatch(mode, args); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func dispatch(mode string, args []string) error {
	switch mode {
	case "run":
		return withServers(args, run)
	case "sweep":
		return withServers(args, sweep)
	case "report":
		return report(args)
	case "list":
		for _, r := range allRows() {
			fmt.Printf("%-24s %s\n", r.name, r.title)
		}
		return nil
	case "child":
		return childMain()
	}
	return fmt.Errorf("unknown mode %q: use run, sweep, report or list", mode)
}

func withServers(args []string, mode func(context.Context, *bench, []row) error) error {
	var o options
	flags := flag.NewFlagSet("bench [run|sweep]", flag.ExitOnError)
	flags.TextVar(&o.rows, "rows", regexp.MustCompile(""), "run the rows whose names match this `regexp`")
	flags.TextVar(&o.skip, "skip", regexp.MustCompile("^$"), "leave out the rows whose names match this `regexp`")
	flags.TextVar(&o.contenders, "contenders", regexp.MustCompile(""), "run the contenders whose names match this `regexp`")
	flags.IntVar(&o.rounds, "rounds", 5, "rounds of each row; the slow/ rows run fewer")
	flags.IntVar(&o.pool, "pool", 64, "the most PostgreSQL connections that a process may pool")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies the work of every run")
	flags.BoolVar(&o.existing, "existing", false, "use the servers in ONCEWARD_TEST_POSTGRES and ONCEWARD_TEST_AMQP")
	flags.StringVar(&o.profiles, "cpuprofile", "", "write a CPU profile of each run of the Onceward library into this `directory`")
	flags.StringVar(&o.out, "out", time.Now().Format("results/20060102-150405.json"), "write the results to this `file`")
	_ = flags.Parse(args) // exits on an error
	if flags.NArg() > 0 || o.rounds < 1 || o.pool < 2 || o.scale <= 0 {
		return fmt.Errorf("want flags only, with -rounds of 1 or more, -pool of 2 or more and -scale above 0")
	}
	rows := o.choose(allRows())
	if len(rows) == 0 {
		return fmt.Errorf("no row and contender match: the list mode names the rows")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b := &bench{options: o}
	defer b.close()
	if err := b.open(ctx); err != nil {
		return err
	}
	return mode(ctx, b, rows)
}

func (o *options) choose(all []row) (chosen []row) {
	for _, r := range all {
		var kept []contender
		for _, c := range r.contenders {
			if o.contenders.MatchString(c.name) {
				kept = append(kept, c)
			}
		}
		if r.contenders = kept; len(kept) > 0 && o.rows.MatchString(r.name) && !o.skip.MatchString(r.name) {
			chosen = append(chosen, r)
		}
	}
	return chosen
}
