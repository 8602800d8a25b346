// Package oncewardtest runs an App's handlers in a test: on the real engine and a real database, with
// no broker, and on a clock that jumps. Crashes repeats such a test with a simulated death of the
// process at each boundary.
//
// Packages sqlitetest and postgrestest give a test a database of its own.
package oncewardtest

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

// Harness is one process that works only during Run, Drain and Advance. Its methods are for the
// test's own goroutine, and end the test if they fail.
type Harness struct {
	t     testing.TB
	store onceward.Store
	setup func(*onceward.App)

	config   onceward.Config
	maxSteps int
	ticking  []string
	clock    *Clock
	trial    *trial

	app     *onceward.App
	stepper *engine.Stepper
	broker  broker
	runs    []Run
}

// Option is a setting of a Harness. A *Clock is one.
type Option interface{ apply(*Harness) }

type option func(*Harness)

func (o option) apply(h *Harness) { o(h) }

// Config sets the App's own settings. Its Broker is not used, and its Logger defaults to the test's log.
func Config(config onceward.Config) Option { return option(func(h *Harness) { h.config = config }) }

// Schedules makes the schedules of these job types tick. By default none does, so that a test can let
// a month pass without running all that the program would.
func Schedules(types ...string) Option {
	return option(func(h *Harness) { h.ticking = append(h.ticking, types...) })
}

// MaxSteps is how many runs and ticks one call may take before it fails the test. The default is 1,000.
func MaxSteps(n int) Option { return option(func(h *Harness) { h.maxSteps = n }) }

// New makes an App on the store, and calls setup to define its types, queues and schedules. After a
// crash it does both again. Nothing else may work on the store's jobs. The Harness stops with the test.
func New(t testing.TB, store onceward.Store, setup func(*onceward.App), options ...Option) *Harness {
	t.Helper()
	h := &Harness{t: t, store: store, setup: setup, maxSteps: 1000, clock: NewClock(time.Now()), trial: trialOf(t)}
	for _, o := range options {
		o.apply(h)
	}
	if h.Now().Before(time.Unix(1, 0)) {
		t.Fatalf("oncewardtest: the clock cannot start at %s: use a time after 1970 began", h.Now())
	}
	if h.config.Broker = &h.broker; h.config.Logger == nil {
		h.config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	t.Cleanup(h.stop)
	h.start()
	return h
}

func (h *Harness) start() {
	h.t.Helper()
	var e *engine.Engine
	ctx := engine.WithRig(h.t.Context(), engine.Rig{Now: h.Now, Made: func(made *engine.Engine) { e = made }})
	app, err := onceward.New(ctx, h.store, h.config)
	h.must("making the App", err)
	h.app = app
	h.setup(app)
	h.stepper, err = engine.NewStepper(e, h.ticking, engine.StepHooks{Crossing: h.crossing, Ran: h.record})
	h.must("starting the App", err)
}

func (h *Harness) stop() {
	if h.stepper == nil {
		return
	}
	if err := h.stepper.Close(); err != nil {
		h.t.Errorf("oncewardtest: stopping the App: %v", err)
	}
	h.stepper = nil
}

func (h *Harness) must(doing string, err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatalf("oncewardtest: %s: %v", doing, err)
	}
}

// App is the current App. Do not call its Run. An App from before a crash can still submit and read.
func (h *Harness) App() *onceward.App { return h.app }

// Now reads the clock.
func (h *Harness) Now() time.Time { return h.clock.Now() }

// Submit stores a job, and runs nothing. A []byte payload is sent as it is, and any other as JSON.
func (h *Harness) Submit(typ, key string, payload any) onceward.ID {
	h.t.Helper()
	body, raw := payload.([]byte)
	if !raw {
		var err error
		body, err = json.Marshal(payload)
		h.must("encoding the payload", err)
	}
	receipt, err := h.app.Submit(h.t.Context(), onceward.Submission{Type: typ, Key: key, Payload: body})
	h.must("submitting the job", err)
	return receipt.ID
}

// Deliver puts a message on the queue that it names, and runs nothing. Exchanges and bindings are not
// consulted. Messages are taken in order, and before stored jobs.
func (h *Harness) Deliver(m onceward.Message) {
	m.Body, m.Headers = slices.Clone(m.Body), maps.Clone(m.Headers)
	h.broker.messages = append(h.broker.messages, message{Message: m})
}

// Job reads a job as the database has it.
func (h *Harness) Job(id onceward.ID) *onceward.Record {
	h.t.Helper()
	job, err := h.app.Get(h.t.Context(), id)
	h.must("reading the job", err)
	return job
}

// Events are those that have been committed and sent so far, in the order of sending.
func (h *Harness) Events() []onceward.Event { return slices.Clone(h.broker.events) }

// broker holds the messages that are not acknowledged, and takes every event.
type broker struct {
	messages []message
	events   []onceward.Event
}

type message struct {
	onceward.Message
	redelivered bool
}

// Consume has nothing to hand over: the Harness gives messages to its stepper.
func (*broker) Consume(context.Context, engine.Subscription) {}

func (b *broker) Publish(_ context.Context, events []onceward.Event) []error {
	b.events = append(b.events, events...)
	return make([]error, len(events))
}
