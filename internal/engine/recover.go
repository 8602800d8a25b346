package engine

import (
	"context"
	"errors"
	"slices"
	"time"
)

const (
	// submitTries lets a submission outlast a pool's stale connections, but not an outage.
	submitTries = 5
	// A blocked job waits alone maxWaits times before it goes back to the database.
	maxWaits = 10
	// outageWeight is how many connections lost in an outage count as one crash.
	outageWeight = 5
)

// recover decides what follows a transaction that did not commit, and returns the jobs that this
// lane should try again. A job is charged only for what it did alone: a group is narrowed until the
// trouble has one owner.
func (c *committer) recover(t *txn, err error, tries int64) []*job {
	if c.ctx.Err() != nil {
		c.release(t.jobs, errShutdown)
		return nil
	}
	fault := c.e.driver.Classify(err)
	switch {
	case t.stage == opening, t.stage == fencing && fault.broken(), fault == Down && t.culprit == nil:
		return c.outage(t.jobs, err, tries)
	case len(t.jobs) > 1:
		return c.narrow(t, fault, err, tries)
	case fault == Slow && time.Since(t.began) < t.mode.StatementLimit && !t.jobs[0].cancelled:
		// PostgreSQL can report a lock's timeout as a cancellation. A second one is the job's own.
		t.jobs[0].cancelled = true
		return t.jobs
	case t.stage > fencing && t.jobs[0].succeeds():
		return c.charge(t.jobs[0], fault, err, t.began)
	case fault == Contended || fault == Slow:
		c.wait(t.jobs)
		return nil
	case fault == Refused && t.jobs[0].ticket == nil:
		c.troubles.report("the database refuses to record a job; trying again", err)
		time.AfterFunc(time.Second, func() { c.wait(t.jobs) })
		return nil
	}
	return c.outage(t.jobs, err, tries)
}

// outage pauses before another try. A submitter is told; a delivery is held for as long as it takes.
func (c *committer) outage(jobs []*job, err error, tries int64) []*job {
	if jobs[0].ticket != nil && (tries >= submitTries || errors.Is(err, context.DeadlineExceeded)) {
		c.release(jobs, c.e.unavailable(err))
		return nil
	}
	if tries > 1 {
		c.troubles.report("cannot commit; trying again", err)
	}
	sleep(c.ctx, retryDelay(tries))
	return jobs
}

// narrow takes the trouble out of a group.
func (c *committer) narrow(t *txn, fault Fault, err error, tries int64) []*job {
	kind := keyOf(t.jobs[0]).kind
	switch {
	case fault == Contended && t.mode.Lock == Shared:
		kind.policy.conflicted(time.Now())
		c.putBack(t.jobs)
		return nil
	case keyOf(t.jobs[0]).ordered:
		// Lines part ways, so that a blocked one holds up no other. One line's jobs wait their turn together.
		if left, right := splitLines(t.jobs); right != nil {
			c.beside(left)
			return right
		}
		if fault == Contended {
			c.wait(t.jobs)
			return nil
		}
		return c.outage(t.jobs, err, tries)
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
		c.wait([]*job{t.culprit})
	} else {
		c.add(t.culprit)
	}
	return nil
}

// beside commits jobs on another connection if one of a few is free, and otherwise here.
func (c *committer) beside(jobs []*job) {
	select {
	case c.spare <- struct{}{}:
		go func() {
			c.commit(jobs, false)
			<-c.spare
		}()
	default:
		c.commit(jobs, false)
	}
}

// charge deals with a job whose own writes failed when it was alone.
func (c *committer) charge(j *job, fault Fault, err error, began time.Time) []*job {
	switch {
	case fault == Refused || fault == Slow:
		j.next = j.failure(c.e.now(), err)
	case fault.broken():
		// A loss during an outage is weak evidence, but a statement can be what crashes the server.
		if j.losses++; !c.health.outageSince(c.ctx, began) {
			j.losses += outageWeight - 1
		}
		if j.losses >= loneCrashes*outageWeight {
			j.next = j.abortion("the connection kept dying under this job's statements: " + errorText(err))
		}
	case j.waits >= maxWaits || j.waits == 0 && c.crowded():
		j.next = j.deferral(c.e.now())
	default:
		if fault == Down {
			sleep(c.ctx, retryDelay(int64(j.waits)))
		}
		j.waits++
		c.wait([]*job{j})
		return nil
	}
	return []*job{j}
}
