package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

var (
	errReturned = errors.New("the handler has returned")
	errGoexit   = errors.New("the handler ended its goroutine")
)

func (n *node) newRun(j *job) *Run {
	j.since = cmp.Or(j.since, n.e.now())
	r := &Run{
		ID: j.id, Tenant: j.tenant, Type: j.kind.Name, Key: j.key, Attempt: int(j.attempts) + 1,
		Payload: j.payload, Message: j.message, node: n, job: j, trace: j.trace,
	}
	r.ctx, r.stop = context.WithCancelCause(context.WithValue(n.values, runKey{}, r))
	return r
}

// call runs the handler. It returns false if the run was revoked first, and its place given away.
func (r *Run) call() (inTime bool) {
	kind := r.job.kind
	r.clock.start(kind.Timeout, func() { r.revoke(fmt.Errorf("%w after %s", ErrTimeout, kind.Timeout)) })
	err, returning := errGoexit, false
	defer func() {
		if p := recover(); p != nil {
			err, returning = fmt.Errorf("panic: %v", p), true
			r.node.e.Logger.Error("a handler panicked", "type", r.Type, "id", r.ID.String(), "stack", string(debug.Stack()))
		}
		if inTime = r.end(errReturned); inTime {
			r.conclude(err, false, returning)
		}
	}()
	ctx := r.traced()
	if invalid := kind.validate(r.Payload); invalid != nil {
		err = Permanent(invalid)
	} else if r.job.misnamed() {
		err = resubmit(ctx, r)
	} else {
		err = kind.Handler(ctx, r)
		// A nil pointer in an error panics here, where it is caught.
		if err != nil {
			_, _ = errors.Is(err, errGoexit), r.node.e.driver.Classify(err)
		}
	}
	returning = true
	return true
}

// revoke ends a run whose handler has not returned, and may never.
func (r *Run) revoke(cause error) {
	if r.end(cause) {
		r.conclude(cause, true, false)
	}
}

// end reports whether the caller is the first to end the run, and so owns the job from here on.
func (r *Run) end(cause error) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return false
	}
	r.ended = true
	r.clock.pause()
	if r.live == nil || cause != errReturned { //nolint:errorlint // the cause is never wrapped
		r.stop(cause) // else not yet: cancelling a query that is still open would break the connection
	}
	return true
}

// conclude gives the job its outcome and sends it to be committed.
func (r *Run) conclude(err error, revoked, returning bool) {
	n, j, w := r.node, r.job, r.job.worker
	defer w.vacate(r, returning)
	if !revoked && r.mistake != nil {
		err = r.mistake
	}
	l := r.recall(revoked)
	j.effects, j.endSpan = r.effects, r.endSpan
	if l != nil {
		if err == nil {
			err = l.commit(j)
		} else if !revoked && l.conn.Broken() && !gaveUp(err) {
			err = &brokenError{err}
		}
		l.close()
		if err == nil {
			n.finish([]*job{j}, nil)
			return
		}
	}
	switch {
	case err == nil:
		j.next = j.success()
	case errors.Is(err, errShutdown):
		n.finish([]*job{j}, err)
		return
	default:
		j.effects = effects{}
		j.next = n.judge(j, r.clock.started(), l != nil, err)
	}
	n.commits.add(j)
}

// gaveUp reports a context's error. A driver closes its connection when the handler's own deadline passes.
func gaveUp(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// judge spends an attempt on a run's error, unless the handler only passed on the database's trouble.
// An error may be from another database, or from no database at all, so the heartbeat is the witness.
func (n *node) judge(j *job, began time.Time, live bool, err error) outcome {
	fault := n.e.driver.Classify(err)
	if _, ok := errors.AsType[*brokenError](err); ok {
		fault = Lost
	}
	verdict := verdictOf(err)
	doubtful := fault == Down || fault.broken() || errors.Is(err, ErrTimeout) || errors.Is(err, ErrUnavailable)
	switch {
	case errors.Is(err, errNoTransaction), doubtful && n.health.outageSince(n.hard, began):
	case verdict.Permanent || verdict.Err == nil:
		return j.failure(n.e.now(), err)
	case fault == Lost:
		return j.crash(n.e.now(), err)
	case fault != Contended && (fault != Down || !live):
		return j.failure(n.e.now(), err)
	}
	n.deferrals.report("a job was interrupted by the database, and will run again", err)
	return j.deferral(n.e.now())
}

// clock is a run's time limit. It stands still while the run waits for something that its
// neighbours hold, or their slowness would spend its attempts.
type clock struct {
	mu      sync.Mutex
	timer   *time.Timer
	began   time.Time
	resumed time.Time
	left    time.Duration
}

func (c *clock) start(limit time.Duration, expire func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.began, c.left = time.Now(), limit
	c.resumed, c.timer = c.began, time.AfterFunc(limit, expire)
}

func (c *clock) started() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.began
}

func (c *clock) pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil && c.timer.Stop() {
		c.left -= time.Since(c.resumed)
	}
}

func (c *clock) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resumed = time.Now()
	c.timer.Reset(c.left)
}
