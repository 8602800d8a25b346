package engine

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// Submission is a job to store.
type Submission struct {
	Tenant, Type, Key string
	Payload           []byte
	RunAt             time.Time
	OrderKey          string
	Priority          int
	// Reread gives a stored payload as the submitter's Go type would have written it.
	Reread func(stored []byte) ([]byte, error)
	// Err is a failure to make the submission, reported in its place.
	Err error
}

// Receipt is the answer to a submission.
type Receipt struct {
	ID ID
	// New is false if the job was there already.
	New bool
	// CreatedAt is when a new job was stored.
	CreatedAt time.Time
	// Err is why this job was not stored.
	Err error
}

// ticket is a submitter's wait for its jobs.
type ticket struct {
	ctx  context.Context
	left atomic.Int64
	done chan struct{}
	// broken is set once one of its ordered jobs is given up. Later ones must not overtake that.
	broken atomic.Bool
}

// objection says why a submission should not be tried, if it should not.
func (j *job) objection() error {
	switch {
	case j.ticket == nil:
		return nil
	case j.orderKey != "" && j.ticket.broken.Load():
		return fmt.Errorf("%w: an earlier job with an order key was not stored", ErrUnavailable)
	}
	return j.ticket.ctx.Err()
}

// latest is the last time that both databases and RFC 3339 can hold.
var latest = time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)

func (e *Engine) tooLarge(payload []byte) error {
	return fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrTooLarge, len(payload), e.MaxPayload)
}

// prepare checks a submission and makes its job.
func (e *Engine) prepare(s Submission) (*job, error) {
	if s.Err != nil {
		return nil, s.Err
	}
	if len(s.Payload) > e.MaxPayload {
		return nil, e.tooLarge(s.Payload)
	}
	if s.RunAt.After(latest) {
		return nil, fmt.Errorf("%w: the time to run is after the year 9999", ErrInvalid)
	}
	k := e.kind(s.Type)
	if k == nil {
		return nil, e.unknown(s.Type)
	}
	j, err := newJob(k, s.Tenant, s.Key, s.Payload)
	if err != nil {
		return nil, err
	}
	if s.RunAt.After(time.Unix(0, 0)) {
		j.next.due = Instant(s.RunAt.UnixMicro())
	}
	j.reread = s.Reread
	if err := j.rank(s.OrderKey, s.Priority); err != nil {
		return nil, err
	}
	return j, k.validate(s.Payload)
}

// prepareAll returns the valid submissions' jobs, and a function that makes everyone's receipt.
func (e *Engine) prepareAll(ctx context.Context, subs []Submission) ([]*job, func() []Receipt) {
	receipts, all := make([]Receipt, len(subs)), make([]*job, len(subs))
	trace := e.traceparent(ctx)
	for i, s := range subs {
		if j, err := e.prepare(s); err != nil {
			receipts[i].Err = err
		} else {
			all[i], j.trace = j, trace
		}
	}
	return filter(all, func(j *job) bool { return j != nil }), func() []Receipt {
		for i, j := range all {
			if j != nil {
				receipts[i] = j.receipt()
			}
		}
		return receipts
	}
}

func (j *job) receipt() Receipt {
	switch {
	case j.unstored != nil:
		return Receipt{ID: j.id, Err: j.unstored}
	case j.won, j.unsure && j.standing == repeated:
		return Receipt{ID: j.id, New: true, CreatedAt: j.created.Time()}
	case j.standing == repeated:
		return Receipt{ID: j.id}
	case j.standing == conflicting:
		return Receipt{ID: j.id, Err: j.conflict()}
	}
	return Receipt{ID: j.id, Err: fmt.Errorf("%w: the key was removed while it was being compared", ErrUnavailable)}
}

// Submit stores jobs, sharing commits with other callers, and keeps the payloads until they are
// stored. If ctx ends first, any of them may still be stored.
func (e *Engine) Submit(ctx context.Context, subs []Submission) ([]Receipt, error) {
	if err := e.accepting(ctx); err != nil {
		return nil, err
	}
	jobs, receipts := e.prepareAll(ctx, subs)
	// Groups commit side by side, so a key's repeats wait until its first has been stored.
	var repeats []*job
	if len(jobs) > 1 {
		seen := make(map[ID]bool, len(jobs))
		jobs = slices.DeleteFunc(jobs, func(j *job) bool {
			repeat := seen[j.id]
			if seen[j.id] = true; repeat {
				repeats = append(repeats, j)
			}
			return repeat
		})
	}
	for _, round := range [][]*job{jobs, repeats} {
		if err := e.store(ctx, round); err != nil {
			return nil, err
		}
	}
	return receipts(), nil
}

func (e *Engine) store(ctx context.Context, jobs []*job) error {
	if len(jobs) == 0 {
		return nil
	}
	t := &ticket{ctx: ctx, done: make(chan struct{})}
	t.left.Store(int64(len(jobs)))
	for _, j := range jobs {
		j.ticket = t
	}
	e.submissions.add(jobs...)
	select {
	case <-t.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (e *Engine) submitted(jobs []*job, err error) {
	for _, j := range jobs {
		t := j.ticket
		j.unstored = err
		if t.left.Add(-1) == 0 {
			close(t.done)
		}
	}
}

// SubmitIn stores jobs in the caller's transaction.
func (e *Engine) SubmitIn(ctx context.Context, tx Runner, subs []Submission) ([]Receipt, error) {
	if err := e.accepting(ctx); err != nil {
		return nil, err
	}
	jobs, receipts := e.prepareAll(ctx, subs)
	t := &txn{e: e, db: tx, jobs: jobs, joined: true}
	if err := t.join(ctx, t.commit); err != nil {
		return nil, err
	}
	return receipts(), nil
}

// join does work in the caller's transaction: all of it or none, even if the caller commits after an error.
func (t *txn) join(ctx context.Context, work func(context.Context) error) error {
	if _, err := t.db.Run(ctx, []Stmt{{Op: OpEnter}}); err != nil {
		return t.e.unavailable(err)
	}
	err := work(ctx)
	if err == nil {
		t.send(Stmt{Op: OpLeave})
		err = t.flush(ctx)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callLimit)
		defer cancel()
		_, _ = t.db.Run(ctx, []Stmt{{Op: OpUndo}}) // if this fails, so has the transaction
	}
	return t.e.unavailable(err)
}

// outside refuses a write that would escape the running job's commit, or deadlock against it.
func (e *Engine) outside(ctx context.Context) error {
	if r := runOf(ctx); r != nil && r.node.e == e && !r.over() {
		return errInside
	}
	return ctx.Err()
}
