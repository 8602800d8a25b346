package lab

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"hash/crc64"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/lab/worker"
)

const (
	// namePrefix is in the name of each schema, table and queue that the lab makes.
	namePrefix = "onceward_lab"
	// patience is how long anything may take before the run counts as broken.
	patience  = 2 * time.Minute
	callLimit = 30 * time.Second
)

// A stage is what one run plays on. Its methods end the script where they fail, as testing.T's Fatal
// does, so only the script's goroutine may call them.
type stage struct {
	run
	*evidence.Recorder
	owned
	ctx      context.Context
	site     *site
	progress *evidence.Progress
	rand     *rand.Rand
	box      *child.Sandbox

	db *database
	// queues is nil if the run has no broker.
	queues  *queues
	traffic *traffic
	// spec is what each worker is told. A script may change it between starts.
	spec   worker.Spec
	actors []*actor
	// crowded keeps the steps of single jobs off the timeline.
	crowded  bool
	cleanups []func() error
}

// What a stage panics with to end its script.
type (
	stopped struct{ error }
	skipped string
)

// play runs one script, and removes all that it made.
func play(ctx context.Context, site *site, r run, progress *evidence.Progress) evidence.Record {
	subject := r.subject(site.Seed)
	stream := crc64.Checksum([]byte(subject.Name()), crc64.MakeTable(crc64.ISO))
	s := &stage{
		run: r, Recorder: evidence.Begin(subject), ctx: ctx, site: site, progress: progress,
		rand: rand.New(rand.NewPCG(site.Seed, stream)),
	}
	reason, err := s.perform()
	if err != nil && ctx.Err() != nil {
		err = errInterrupted
	}
	for _, cleanup := range slices.Backward(s.cleanups) {
		if failure := cleanup(); failure != nil {
			err = errors.Join(err, fmt.Errorf("cleaning up: %w", failure))
		}
	}
	if reason != "" && err == nil {
		return evidence.Skipped(subject, string(reason))
	}
	return s.End(err)
}

func (s *stage) perform() (reason skipped, err error) {
	defer func() {
		switch end := recover().(type) {
		case nil:
		case stopped:
			err = end.error
		case skipped:
			reason = end
		default:
			panic(end)
		}
	}()
	s.open()
	s.script(s)
	return "", nil
}

func (s *stage) open() {
	s.box = s.sandbox("KILL")
	name := namePrefix + "_" + strings.ToLower(cryptorand.Text()[:12])
	s.spec = worker.Spec{Database: worker.Database{URL: s.databaseURL(), Namespace: name}, Queue: name}
	s.openDatabase()
	if s.queue != noBroker {
		s.spec.Brokers = s.brokerURLs()
		s.openQueues()
	}
	s.openTraffic()
	s.atEnd(s.dismiss)
}

// sandbox keeps the user's environment, which may hold a password or a certificate's path, but not
// what would point `serve` at their own database, broker or collector.
func (s *stage) sandbox(stopSignal string) *child.Sandbox {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "ONCEWARD_") || strings.HasPrefix(variable, "OTEL_")
	})
	box, err := child.NewSandbox(child.Options{Name: "lab", StopSignal: stopSignal, Env: env})
	if errors.Is(err, errors.ErrUnsupported) {
		s.skip(err.Error())
	}
	s.must(err)
	s.atEnd(box.Close)
	return box
}

func (s *stage) atEnd(cleanup func() error) { s.cleanups = append(s.cleanups, cleanup) }

func (s *stage) skip(reason string) { panic(skipped(reason)) }

// must leaves the run undecided if the lab itself fails.
func (s *stage) must(err error) {
	if err != nil {
		panic(stopped{err})
	}
}

// fail ends the run as broken.
func (s *stage) fail(what, expected, observed string) {
	s.must(s.ctx.Err())
	s.Assert(evidence.Assertion{What: what, Expected: expected, Observed: observed})
	s.must(errors.New(what + ": " + observed))
}

// await breaks the run if cond stays false, or if a process dies that was not meant to.
func (s *stage) await(what string, cond func() bool) {
	for began := time.Now(); !cond(); s.pause(min(time.Millisecond+time.Since(began)/20, 100*time.Millisecond)) {
		for _, a := range s.actors {
			if !a.doomed && !a.Alive() {
				s.fail("process "+a.name, "running", a.Ending())
			}
		}
		if time.Since(began) > patience {
			s.fail(what, "within "+patience.String(), "not yet")
		}
	}
}

// retry rides out the errors of a server that is coming back, and leaves the run undecided if they last.
func (s *stage) retry(try func(context.Context) error) { s.must(persist(s.ctx, try)) }

func persist(ctx context.Context, try func(context.Context) error) error {
	for began := time.Now(); ; sleep(ctx, min(5*time.Millisecond+time.Since(began)/4, 500*time.Millisecond)) {
		call, cancel := context.WithTimeout(ctx, callLimit)
		err := try(call)
		cancel()
		if _, final := errors.AsType[refusal](err); err == nil || final || ctx.Err() != nil || time.Since(began) > patience {
			return err
		}
	}
}

// A refusal is an error that trying again cannot mend.
type refusal struct{ error }

func (s *stage) pause(d time.Duration) {
	sleep(s.ctx, d)
	s.must(s.ctx.Err())
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// log puts a deed of the lab's own on the timeline.
func (s *stage) log(kind evidence.Kind, key, detail string) {
	s.Event(evidence.Event{Actor: "lab", Kind: kind, Key: key, Detail: detail})
}
