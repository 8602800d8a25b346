package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/sqltext"
)

// errNoTransaction ends a run that could not have its transaction. It spends no attempt: if another
// run has won the job, the fence finds that out again when the outcome is committed.
var errNoTransaction = errors.New("the job's transaction could not be opened")

// live is a transaction that a handler has asked for. It is a group of one, fenced as it opens.
type live struct {
	txn
	n    *node
	conn Conn
	// inherited is the connection's last transaction, until its end has been sent (handover.go).
	inherited *handover
	// acquired is when conn left its pool.
	acquired   time.Time
	handedOver bool
	// native is the driver's own transaction type, which only the store knows.
	native any
	recall func(force bool)
}

// Lender wraps a connection in the driver's own transaction type. The function that it returns
// takes the connection back: by force if the handler may still be using it. After that the wrapper
// must refuse all use.
type Lender[T any] func(conn Conn, run *Run) (tx T, recall func(force bool), err error)

// Lend returns the transaction of the job that ctx belongs to, with all that it has queued so far.
func Lend[T any](ctx context.Context, driver Driver, lender Lender[T]) (tx T, err error) {
	r := runOf(ctx)
	if r == nil || r.node.e.driver != driver {
		return tx, errors.New("the context is not that of a job running on this store")
	}
	r.opening.Lock()
	defer r.opening.Unlock()
	if r.over() {
		return tx, errReturned
	}
	if r.live == nil {
		if err := r.open(); err != nil {
			return tx, r.Fail(fmt.Errorf("%w: %w", errNoTransaction, err))
		}
	}
	l := r.live
	if err := r.catchUp(); err != nil {
		return tx, r.Fail(err)
	}
	if l.recall == nil {
		if l.native, l.recall, err = lender(l.conn, r); err != nil {
			return tx, r.Fail(err)
		}
	}
	return l.native.(T), nil
}

func (r *Run) open() error {
	r.clock.pause()
	defer func() {
		if !r.over() {
			r.clock.resume()
		}
	}()
	n, j := r.node, r.job
	l := &live{n: n, e: n.e, jobs: []*job{j}, process: n.id}
	select {
	case n.liveSlots <- struct{}{}:
	case l.inherited = <-j.successors():
	case <-n.ctx.Done():
		return errShutdown
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
	j.next = j.success()
	l.db, l.hurried = chained{l}, true
	// A wait for a lock ends before the run's time does, so that it spends no attempt.
	l.mode = Mode{LockWait: j.kind.Timeout / 2, StatementLimit: j.kind.Timeout, IdleLimit: j.kind.Timeout + idleLimit}
	if err := l.begin(r.ctx); err != nil {
		l.close()
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.live = l
	return nil
}

// begin fences the job, on the connection that it has inherited or on one from the pool.
func (l *live) begin(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if h := l.inherited; h != nil {
		l.conn, l.acquired = h.from.conn, h.from.acquired
	} else {
		if l.conn, err = l.e.driver.Acquire(ctx, Write); err != nil {
			return err
		}
		l.acquired = time.Now()
	}
	switch err = l.fence(ctx); {
	case errors.Is(err, errNotReached):
		l.conn.Release()
		return l.begin(ctx)
	case err == nil && !l.jobs[0].won:
		return errors.New("another run has it")
	}
	return err
}

// catchUp runs what the handler has queued.
func (r *Run) catchUp() error {
	r.job.effects.writes = nil
	r.amend(nil, func(fx *effects) {
		r.ran = append(r.ran, fx.writes...)
		r.job.effects.writes, fx.writes = fx.writes, nil
	})
	if r.job.effects.writes != nil && r.nested.Load() {
		return errors.New("queued statements cannot run after a savepoint, which could undo them: ask for the transaction once")
	}
	r.live.sendWrites(r.live.jobs)
	return r.live.flush(r.ctx)
}

// brokenError is the failure of a run whose own connection is gone, whatever the error looks like.
type brokenError struct{ error }

func (e *brokenError) Unwrap() error { return e.error }

// Allow judges SQL that the handler is about to run on its transaction.
func (r *Run) Allow(sql string) error {
	if r.over() {
		return errors.New("the job's transaction has ended")
	}
	if err := sqltext.Live(r.node.e.driver.Dialect(), sql); err != nil {
		return r.Fail(fmt.Errorf("cannot run %.200q in the job's transaction: %w", sql, err))
	}
	if strings.Contains(strings.ToLower(sql), "savepoint") {
		r.nested.Store(true)
	}
	return nil
}

// Forbid fails the attempt of a handler that has called its transaction's Commit or Rollback.
func (r *Run) Forbid(method string) error {
	return r.Fail(fmt.Errorf("a handler cannot call %s on the job's transaction: return nil to commit, or an error to roll back", method))
}

// Context ends when the run does.
func (r *Run) Context() context.Context { return r.ctx }

// recall takes the transaction back from the handler of a run that has ended, if it has one.
func (r *Run) recall(force bool) *live {
	r.opening.Lock()
	defer r.opening.Unlock()
	if r.live != nil && r.live.recall != nil {
		limit := time.AfterFunc(2*time.Second, func() { r.stop(errReturned) }) // for rows that were left open
		r.live.recall(force)
		limit.Stop()
	}
	r.stop(errReturned)
	return r.live
}

// commit finishes the transaction as any group is finished. It cannot be replayed, so an error is
// the run's own.
func (l *live) commit(j *job) error {
	j.effects.late = j.effects.result != nil
	err := l.write(l.n.hard)
	if err == nil {
		err = l.seal(l.n.hard)
	}
	switch {
	case err != nil && l.n.hard.Err() != nil:
		return errShutdown
	case err != nil && l.e.driver.Classify(err).broken():
		return &brokenError{err}
	}
	return err
}

func (l *live) close() {
	if l.conn != nil {
		l.conn.Release()
	}
	if !l.handedOver {
		<-l.n.liveSlots
	}
}
