package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// The points that only a Stepper has.
const (
	BeforeHandler Point = "before-handler"
	AfterHandler  Point = "after-handler"
)

// Boundary is a job at a Point. At Acknowledged, Type is the queue and Key the message's id.
type Boundary struct {
	Point     Point
	Type, Key string
}

// StepHooks hear what a Stepper does, one call at a time.
type StepHooks struct {
	// Crossing returns true to make the node die at the boundary.
	Crossing func(Boundary) (die bool)
	// Ran hears of each run whose outcome has committed.
	Ran func(RunReport)
}

// RunReport is what a handler asked for, and what came of it.
type RunReport struct {
	Run        *Run
	Status     Status
	Err        error
	Statements []Statement
	Events     []Event
	FollowUps  []Submission
	Result     []byte
}

// Statement is SQL that a handler queued.
type Statement struct {
	SQL  string
	Args []any
}

// witness follows a Stepper's jobs through their handlers and commits.
type witness struct {
	n        *node
	hooks    StepHooks
	die      func()
	handlers sync.WaitGroup

	mu    sync.Mutex
	calls map[*job]*handlerCall
}

type handlerCall struct {
	run      *Run
	returned error
}

func newWitness(n *node, hooks StepHooks, die func()) *witness {
	w := &witness{n: n, hooks: hooks, die: die, calls: map[*job]*handlerCall{}}
	n.e.rig.Probe = w.probe
	for name, worker := range n.workers {
		if !isRerouter(name) {
			worker.kind.Handler = w.around(worker.kind.Handler)
		}
	}
	return w
}

// cross reports whether the node lives on past the boundary.
func (w *witness) cross(b Boundary) (alive bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.n.hard.Err() == nil && w.hooks.Crossing(b) {
		w.die()
	}
	return w.n.hard.Err() == nil
}

func (w *witness) around(handler func(context.Context, *Run) error) func(context.Context, *Run) error {
	return func(ctx context.Context, r *Run) error {
		w.handlers.Add(1)
		defer w.handlers.Done()
		call := &handlerCall{run: r}
		w.mu.Lock()
		w.calls[r.job] = call
		w.mu.Unlock()
		if !w.cross(Boundary{BeforeHandler, r.Type, r.Key}) {
			return errShutdown
		}
		err := handler(ctx, r)
		if r.over() {
			return err // it has timed out, and the job has gone on without it
		}
		w.mu.Lock()
		call.returned = err
		w.mu.Unlock()
		if !w.cross(Boundary{AfterHandler, r.Type, r.Key}) {
			return errShutdown
		}
		return err
	}
}

// probe follows claimed jobs and a queue's messages. A submission is its submitter's to repeat.
func (w *witness) probe(at Point, sightings []Sighting) {
	if at == Acknowledged {
		return // that comes after Deliver has been answered, so Deliver crosses it itself
	}
	for _, sighting := range sightings {
		j := sighting.job
		if j.claim == 0 && (j.settler == nil || j.message.Queue == "") {
			continue
		}
		if at == AfterCommit && j.won && j.worker != nil && !isRerouter(j.kind.Name) {
			w.report(j)
		}
		w.cross(Boundary{at, j.typ, j.key})
	}
}

func (w *witness) report(j *job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	call := w.calls[j]
	if call == nil {
		call = &handlerCall{run: w.n.newRun(j)} // Validate refused the payload
	}
	delete(w.calls, j)
	r := call.run
	r.mu.Lock()
	defer r.mu.Unlock()
	w.hooks.Ran(RunReport{
		Run: r, Status: j.try.status, Err: call.cause(j.try.reason), Events: r.effects.events, Result: r.effects.result,
		Statements: column(slices.Concat(r.ran, r.effects.writes), func(x write) Statement { return Statement{x.sql, x.args} }),
		FollowUps: column(r.effects.followUps, func(f *job) Submission {
			return Submission{
				Tenant: f.tenant, Type: f.typ, Key: f.key, Payload: f.payload,
				RunAt: f.next.due.Time(), OrderKey: f.orderKey, Priority: int(f.priority),
			}
		}),
	})
}

// cause finds the error behind a stored reason, so that errors.Is works on it.
func (c *handlerCall) cause(reason string) error {
	if reason == "" {
		return c.returned
	}
	for _, err := range []error{c.returned, c.run.mistake, context.Cause(c.run.ctx)} {
		if err != nil && errorText(err) == reason {
			return err
		}
	}
	return errors.New(reason)
}

// awaitHandlers waits for those that have outlived their runs.
func (w *witness) awaitHandlers(grace time.Duration) error {
	ctx, returned := context.WithTimeout(context.Background(), grace)
	go func() { w.handlers.Wait(); returned() }()
	if <-ctx.Done(); errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("a handler is still running %s after its context ended", grace)
	}
	return nil
}
