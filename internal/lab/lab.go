// Package lab crashes the real engine, in child processes and against real servers, and judges the
// result from outside.
//
// The scenarios (scenario_*.go) are scripts for a stage (stage.go), whose parts do not overlap:
// traffic.go sends operations, actor.go, fleet.go and faults.go run and break things, judge.go reads
// the database and the broker, and package evidence keeps the record.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward/internal/evidence"
)

var errInterrupted = errors.New("the lab was interrupted")

// Options says what to run.
type Options struct {
	// Program is the onceward binary, which the lab starts as `lab worker` and as `serve`.
	Program string
	// Out is a new or empty directory for the evidence.
	Out string
	// Database and Broker are the user's own. Where one is empty, the lab starts what is installed.
	Database, Broker string
	Seed             uint64
	// Trials is the number of random kills, shared among the databases.
	Trials int
	// Quick chooses the quick set if no Scenarios are named.
	Quick     bool
	Scenarios []string
	// Progress hears of each run as it ends, and Table gets the results.
	Progress, Table io.Writer
}

// A run is one scenario on one database and one kind of queue.
type run struct {
	*Scenario
	variant
	kills int
	// obstacle is why it cannot take place, if it cannot.
	obstacle string
}

// Run runs the scenarios and writes the evidence. It returns nil only if something ran, all that ran
// held, and each scenario that was named ran on some database.
func Run(ctx context.Context, options Options) error {
	chosen, err := choose(options)
	if err != nil {
		return err
	}
	dir, err := evidence.Create(options.Out)
	if err != nil {
		return err
	}
	site, err := openSite(ctx, options, chosen)
	if err != nil && ctx.Err() != nil {
		return errInterrupted
	} else if err != nil {
		return errors.New(evidence.Redact(err.Error()))
	}
	records, err := site.perform(ctx, site.plan(chosen), dir)
	summary := site.summary(records)
	err = errors.Join(err, site.close(), dir.Seal(summary, records))
	evidence.PrintTable(options.Table, summary, records)
	fmt.Fprintln(options.Table, "Report:", filepath.Join(options.Out, evidence.ReportFile))
	if ctx.Err() != nil {
		return errors.Join(errInterrupted, err)
	}
	return errors.Join(err, shortfall(options.Scenarios, records))
}

func choose(options Options) ([]*Scenario, error) {
	if options.Trials < 0 {
		return nil, fmt.Errorf("--trials is %d, and must not be negative", options.Trials)
	}
	all := Scenarios()
	for _, name := range options.Scenarios {
		if !slices.ContainsFunc(all, func(s *Scenario) bool { return s.Name == name }) {
			return nil, fmt.Errorf("there is no scenario %q: `onceward lab list` names them", name)
		}
	}
	return slices.DeleteFunc(all, func(s *Scenario) bool {
		if len(options.Scenarios) > 0 {
			return !slices.Contains(options.Scenarios, s.Name)
		}
		return options.Quick && !s.Quick
	}), nil
}

func shortfall(named []string, records []evidence.Record) error {
	tally := evidence.Count(records)
	if failed := tally[evidence.Broken] + tally[evidence.Undecided]; failed > 0 {
		return fmt.Errorf("%d of %d runs did not hold", failed, len(records))
	}
	for _, name := range named {
		if !slices.ContainsFunc(records, func(r evidence.Record) bool { return r.Scenario == name && r.Verdict != evidence.NotRun }) {
			return fmt.Errorf("%s was named and could not run", name)
		}
	}
	if !tally.Passed() {
		return errors.New("nothing ran")
	}
	return nil
}

// room is how many light runs go at once. They mostly wait.
const room = 6

// perform returns a record for each run, in the same order.
func (site *site) perform(ctx context.Context, runs []run, dir *evidence.Dir) ([]evidence.Record, error) {
	progress := evidence.NewProgress(site.Progress, len(runs))
	records, errs := make([]evidence.Record, len(runs)), make([]error, len(runs))
	floor := semaphore.NewWeighted(room)
	var running sync.WaitGroup
	for i, r := range runs {
		finish := func(record evidence.Record) {
			records[i], errs[i] = record, dir.Add(record)
			if ctx.Err() == nil {
				progress.Done(record)
			}
		}
		switch weight := site.weight(r); {
		case r.obstacle != "":
			finish(evidence.Skipped(r.subject(site.Seed), r.obstacle))
		case floor.Acquire(ctx, weight) != nil:
			finish(evidence.Skipped(r.subject(site.Seed), errInterrupted.Error()))
		default:
			running.Go(func() {
				defer floor.Release(weight)
				finish(play(ctx, site, r, progress))
			})
		}
	}
	running.Wait()
	return records, errors.Join(errs...)
}

func (site *site) weight(r run) int64 {
	switch {
	case r.owns == ownCluster, r.database == onSQLite && site.Database != "": // one file has one write lock
		return room
	case r.kills > 0:
		return room / 2
	case r.owns == ownBroker:
		return room / 3
	}
	return 1
}

func (r run) subject(seed uint64) evidence.Subject {
	return evidence.Subject{
		Scenario: r.Name, Variant: fmt.Sprintf("%s/%s", r.database, r.queue),
		Group: r.Group, Title: r.Title, Story: r.story, MustFail: r.mustFail, Seed: seed,
	}
}
