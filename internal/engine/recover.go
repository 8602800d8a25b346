package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	// submitTries lets a submission outlast a pool's stale connections, but not an outage.
	submitTries = 5
	// A blocked job waits alone maxWaits times before it goes back to the database.
	maxWaits = 10
)

// recover decides what follows a transaction that did not commit, and returns the jobs that this
// lane should try again. A job is charged only for what it did alone: a group is narrowed until the
// trouble has one owner.
func (c *committer) recover(t *txn, err error, tries int64) []*job {
	if c.ctx.Err() != nil {
		c.done(t.jobs, errShutdown)
		return nil
	}
	fault := c.e.driver.Classify(err)
	switch {
	case t.stage == opening, t.stage == fencing && fault.broken(), fault == Down && t.culprit == nil:
		return c.outage(t.jobs, err, tries)
	case len(t.jobs) > 1:
		return c.narrow(t, fault, err)
	case t.stage > fencing && t.jobs[0].succeeds():
		return c.charge(t.jobs[0], fault, err)
	case fault == Contended || fault == Slow:
		c.hold(t.jobs[0], err)
		return nil
	case fault == Refused && t.jobs[0].ticket == nil:
		c.troubles.report("the database refuses to record a job; trying again", err)
		time.AfterFunc(time.Second, func() { c.wait(t.jobs[0]) })
		return nil
	}
	return c.outage(t.jobs, err, tries)
}

// outage pauses before another try. A submitter is told; a delivery is held for as long as it takes.
func (c *committer) outage(jobs []*job, err error, tries int64) []*job {
	if jobs[0].ticket != nil && (tries >= submitTries || errors.Is(err, context.DeadlineExceeded)) {
		c.done(jobs, c.e.unavailable(err))
		return nil
	}
	if tries > 1 {
		c.troubles.report("cannot commit; trying again", err)
	}
	sleep(c.ctx, retryDelay(tries))
	return jobs
}

// narrow takes the trouble out of a group.
func (c *committer) narrow(t *txn, fault Fault, err error) []*job {
	kind := keyOf(t.jobs[0]).kind
	switch {
	case fault == Contended && t.mode.Lock == Shared:
		kind.policy.conflicted(time.Now())
		c.putBack(t.jobs)
		return nil
	case t.culprit == nil:
		half := len(t.jobs) / 2
		c.commit(t.jobs[:half:half], false)
		return t.jobs[half:]
	case fault == Refused && !t.guarded && !errors.Is(err, ErrConflict):
		kind.policy.refused(time.Now())
		c.putBack(t.jobs)
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		kind.policy.overran()
	}
	c.putBack(slices.DeleteFunc(t.jobs, func(j *job) bool { return j == t.culprit }))
	if t.culprit.apart = true; fault == Contended {
		c.wait(t.culprit)
	} else {
		c.add(t.culprit)
	}
	return nil
}

// charge deals with a job whose own writes failed when it was alone.
func (c *committer) charge(j *job, fault Fault, err error) []*job {
	switch {
	case fault == Refused || fault == Slow:
		j.next = j.failure(err)
	case fault.broken():
		if j.losses++; j.losses >= loneCrashes {
			j.next = j.abortion(fmt.Sprintf("the connection died %d times under this job's statements: %s", j.losses, errorText(err)))
		}
	case j.waits >= maxWaits || j.waits == 0 && c.crowded():
		j.next = j.deferral()
	default:
		if fault == Down {
			sleep(c.ctx, retryDelay(int64(j.waits)))
		}
		c.hold(j, err)
		return nil
	}
	return []*job{j}
}

// hold makes a blocked job wait, unless its submitter has left.
func (c *committer) hold(j *job, err error) {
	if j.ticket != nil && j.ticket.ctx.Err() != nil {
		c.done([]*job{j}, c.e.unavailable(err))
		return
	}
	j.waits++
	c.wait(j)
}

func retryDelay(tries int64) time.Duration { return backoff(10*time.Millisecond, time.Second, tries) }

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// troubles logs a failure that goes on, at most every ten seconds.
type troubles struct {
	log  *slog.Logger
	mu   sync.Mutex
	last time.Time
}

func (t *troubles) report(msg string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.last) > 10*time.Second {
		t.last = time.Now()
		t.log.Error(msg, "error", errorText(err))
	}
}
