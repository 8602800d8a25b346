// Package check judges whether somebody else's RabbitMQ consumer applies each message exactly once.
// It runs the consumer behind a proxy, repeats messages, kills it, and counts the effects.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/faultnet"
)

// A session is one check. Only its book is shared between goroutines.
type session struct {
	Config
	redact   func(string) string
	progress *evidence.Progress
	queue    *queue
	counter  counter
	sandbox  *child.Sandbox
	dir      string
	env      []string

	book      book
	declaring sync.Once
	instances []*instance
	launched  int
	runs      []*run
	// pace is how long one message takes, and span how long a burst does.
	pace, span time.Duration
	conflict   string
}

// An inapplicable error says why a trial makes no sense for this consumer.
type inapplicable string

func (e inapplicable) Error() string { return string(e) }

// A harmless error leaves its trial undecided, and the consumer fit for the next.
type harmless struct{ error }

// errEnough ends a trial whose further runs would add nothing.
var errEnough = errors.New("enough runs")

// Run judges the consumer and seals the evidence. It says what it is doing on progress. An error
// means that there is no verdict. No process outlives it, also when ctx ends.
func Run(ctx context.Context, c Config, progress io.Writer) (*Result, error) {
	s := &session{Config: c, progress: evidence.NewProgress(progress, 0), book: book{keys: map[string]*key{}}}
	s.redact = newRedactor(c.settings())
	result, err := s.check(ctx)
	if err != nil {
		return nil, errors.New(s.redact(err.Error()))
	}
	return result, nil
}

func (s *session) check(ctx context.Context) (_ *Result, err error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	if s.dir, err = os.Getwd(); err != nil {
		return nil, err
	}
	if s.sandbox, err = child.NewSandbox(child.Options{Name: "check", Env: append(os.Environ(), "TMPDIR="+os.TempDir())}); err != nil {
		return nil, err
	}
	defer s.sandbox.Close()
	s.counter = commandCounter{s.sandbox, s.dir, s.CountCommand}
	if s.Count != "" {
		if s.counter, err = newQueryCounter(s.Database, s.Count); err != nil {
			return nil, err
		}
	}
	defer s.counter.Close()
	if s.DatabaseEnv != "" {
		tap, err := faultnet.StartTap(withPort(s.Database), s.observeCommit)
		if err != nil {
			return nil, fmt.Errorf("--database-env: %w", err)
		}
		defer tap.Close()
		s.env = []string{s.DatabaseEnv + "=" + tap.URL()}
	}
	if s.queue, err = dialQueue(s.Config); err != nil {
		return nil, err
	}
	defer s.queue.close()
	if err := s.queue.requireUnused(ctx); err != nil {
		return nil, err
	}
	out, err := evidence.Create(s.Out)
	if err != nil {
		return nil, err
	}
	s.tryAll(ctx)
	return s.conclude(out, s.tidy(context.WithoutCancel(ctx)))
}

func withPort(database string) string {
	u, err := url.Parse(database)
	if err != nil || u.Port() != "" {
		return database
	}
	u.Host = net.JoinHostPort(u.Hostname(), "5432")
	return u.String()
}

// tryAll does every trial, until one leaves the consumer in a state that would spoil the next.
func (s *session) tryAll(ctx context.Context) {
	var stopped error
	for _, t := range trials() {
		if t.name == otherPayload {
			stopped = s.countAll(ctx, stopped)
		}
		switch {
		case slices.Contains(s.Skip, t.name):
			s.begin(t, 0, 1).err = inapplicable("left out with --skip")
		case stopped != nil:
			s.begin(t, 0, 1).err = inapplicable("the check stopped before it")
		case t.name == afterCommit && s.DatabaseEnv == "":
			s.begin(t, 0, 1).err = inapplicable("it needs a PostgreSQL consumer, and --database-env")
		default:
			s.progress.Say(t.name + ": " + t.title)
			stopped = s.try(ctx, t)
		}
	}
}

func (s *session) begin(t *trial, number, of int) *run {
	subject := evidence.Subject{Scenario: t.name, Title: t.title, Story: t.story}
	if of > 1 {
		subject.Variant = fmt.Sprint(number + 1)
	}
	r := &run{Recorder: evidence.Begin(subject), trial: t, subject: subject, number: number}
	s.runs = append(s.runs, r)
	return r
}

// try returns an error if the check cannot go on.
func (s *session) try(ctx context.Context, t *trial) error {
	runs := 1
	if t.runs != nil {
		runs = t.runs(s.Config)
	}
	var r *run
	for number := 0; number < runs && (r == nil || r.err == nil); number++ {
		r = s.begin(t, number, runs)
		s.book.edit(func() { s.book.run = r })
		began := time.Now()
		r.err = t.do(s, ctx, r)
		r.took = time.Since(began)
		s.book.setTrap(nil)
	}
	_, skipped := errors.AsType[inapplicable](r.err)
	_, survived := errors.AsType[harmless](r.err)
	switch {
	case ctx.Err() != nil:
		r.err = errInterrupted
	case errors.Is(r.err, errEnough):
		r.err = nil
	case r.err == nil, skipped, survived:
		err := s.keepOne(ctx)
		r.err = cmp.Or(err, r.err)
		return err
	}
	return r.err
}

var errInterrupted = errors.New("interrupted")

// countAll takes the counts that the verdict rests on. A run whose count could not be taken is undecided.
func (s *session) countAll(ctx context.Context, stopped error) error {
	var keys []*key
	for _, r := range s.runs {
		keys = append(keys, r.keys...)
	}
	var err error
	if stopped == nil {
		if err = s.resolve(ctx, s.Message.Body, keys...); err == nil {
			err = s.linger(ctx)
		}
	}
	if err = cmp.Or(err, s.recount(ctx, keys...)); ctx.Err() != nil {
		err = errInterrupted
	}
	if slices.ContainsFunc(keys, func(k *key) bool { return k.lost && k.effects > 0 }) {
		err = errors.New("an effect came after it had been given up for lost: raise --settle")
		for _, k := range keys {
			k.lost = false
		}
	}
	for _, r := range s.runs {
		if len(r.keys) > 0 && r.err == nil {
			r.err = err
		}
	}
	return cmp.Or(stopped, err)
}

// tidy stops the consumer and takes the checker's own messages off the queue. It dials anew, since
// an interruption may have closed the first connection.
func (s *session) tidy(ctx context.Context) (err error) {
	for _, in := range slices.Clone(s.instances) {
		err = errors.Join(err, s.retire(ctx, in))
	}
	q, failure := dialQueue(s.Config)
	if failure != nil {
		return errors.Join(err, failure)
	}
	defer q.close()
	// What the consumer held is back in the queue only when the broker has seen it go.
	_ = poll(ctx, 5*time.Second, func() (bool, error) {
		state, err := q.inspect(ctx)
		return state.Consumers == 0 && (state.Messages > 0 || s.book.unfinished() == nil), err
	})
	return errors.Join(err, q.removeOwn(ctx, func(id string) bool { return s.book.find(id) != nil }))
}
