package engine

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/internal/sqltext"
)

// AnyRows is the row count of a statement that may affect any number.
const AnyRows = -1

// effects is what a run wants committed.
type effects struct {
	writes    []write
	events    []Event
	followUps []*job
	result    []byte

	size    int
	counted bool // a write has a row count to meet
	alone   bool // a write changes the transaction's state
	late    bool // the fence ran before the result was known
}

type write struct {
	sql  string
	args []any
	rows int64
}

// Run is a handler's view of its job. Its methods are safe for concurrent use. They return no
// errors: the first mistake fails the attempt, whatever the handler returns.
type Run struct {
	ID                ID
	Tenant, Type, Key string
	Attempt           int
	Payload           []byte
	Message           *Message

	node  *node
	job   *job
	ctx   context.Context
	stop  context.CancelCauseFunc
	clock clock

	// opening is held while the handler's goroutine has the engine work on the job, for Lend.
	opening sync.Mutex
	live    *live
	nested  atomic.Bool // the handler may have set a savepoint

	mu      sync.Mutex
	ended   bool
	effects effects
	ran     []write // queued, and already run on the live transaction
	mistake error
	trace   string
	endSpan func(outcome, failure string)
}

type runKey struct{}

func runOf(ctx context.Context) *Run {
	r, _ := ctx.Value(runKey{}).(*Run)
	return r
}

func (r *Run) over() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ended
}

// amend adds to the effects, unless err is set or it is too late.
func (r *Run) amend(err error, add func(*effects)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.ended && context.Cause(r.ctx) == errReturned: //nolint:errorlint // the cause is never wrapped
		r.node.e.Logger.Error("a job was used after its handler returned; the call had no effect", "type", r.Type, "id", r.ID.String())
	case r.ended:
	case err != nil:
		r.mistake = cmp.Or(r.mistake, err)
	default:
		add(&r.effects)
	}
}

// Fail fails the attempt, and returns err.
func (r *Run) Fail(err error) error {
	r.amend(err, nil)
	return err
}

// Queue adds a statement that must affect this many rows, or AnyRows.
func (r *Run) Queue(rows int64, sql string, args []any) {
	alone, err := sqltext.Queued(r.node.e.driver.Dialect(), sql)
	size := 0
	if err == nil {
		args, size, err = captureAll(args)
	}
	if err != nil {
		err = fmt.Errorf("cannot queue %.200q: %w", sql, err)
	}
	r.amend(err, func(fx *effects) {
		fx.writes = append(fx.writes, write{sql: sql, args: args, rows: rows})
		fx.size += size + len(sql)
		fx.counted = fx.counted || rows != AnyRows
		fx.alone = fx.alone || alone
	})
}

// Publish adds an event. Its default id depends only on the installation, the job and its position.
func (r *Run) Publish(event Event) {
	event, err := captureEvent(event)
	r.amend(err, func(fx *effects) {
		if event.MessageID == "" {
			event.MessageID = deriveID("event", r.node.e.installation, string(r.ID[:]), strconv.Itoa(len(fx.events))).String()
		}
		fx.events = append(fx.events, withTrace(event, r.trace))
		fx.size += len(event.Body)
	})
}

// Follow adds a job to submit. Its type must be the engine e's.
func (r *Run) Follow(e *Engine, s Submission) {
	f, err := e.prepare(s)
	if err == nil && e != r.node.e {
		err = fmt.Errorf("%w: it belongs to another App", ErrUnknownType)
	}
	if err != nil {
		err = fmt.Errorf("cannot submit a %s job: %w", s.Type, err)
	}
	r.follow(f, err)
}

func (r *Run) follow(f *job, err error) {
	r.amend(err, func(fx *effects) {
		f.trace = r.trace
		fx.followUps = append(fx.followUps, f)
		fx.size += len(f.payload)
	})
}

// SetResult sets the JSON that is stored with the completed job.
func (r *Run) SetResult(result []byte) {
	var err error
	if limit := max(r.node.e.MaxPayload, 1<<20); len(result) > limit {
		err = fmt.Errorf("the result has %d bytes, and the limit is %d", len(result), limit)
	}
	r.amend(err, func(fx *effects) {
		fx.size += len(result) - len(fx.result)
		fx.result = result
	})
}
