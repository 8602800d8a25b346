package engine

import (
	"fmt"
	"time"
)

// outcome is what a commit makes of a job. This file does the arithmetic of attempts; judge (run.go)
// and charge (recover.go) decide what spends one.
type outcome struct {
	status Status
	tally
	due    Instant // when an unfinished job runs next; zero for at once
	reason string  // a failure to record
	// keepsTurn lets due be in the past, ahead of the jobs that have fallen due since.
	keepsTurn bool
}

const (
	maxBackoff = time.Hour
	// A job that was in flight at suspectAt crashes runs among a few others. After one more it runs
	// alone, and it fails after loneCrashes of those.
	suspectAt   = 2
	loneCrashes = 5
)

func (j *job) success() outcome {
	return outcome{status: Completed, attempts: j.attempts + 1}
}

// failure is the outcome of a run that ended with err.
func (j *job) failure(at Instant, err error) outcome {
	verdict := verdictOf(err)
	if verdict.Err == nil {
		return j.later(at, verdict.Delay)
	}
	o := outcome{
		status: Retrying, reason: errorText(err),
		attempts: j.attempts + 1, spent: j.spent + 1, since: j.since,
	}
	o.due = at.add(max(verdict.Delay, backoff(j.kind.Backoff, maxBackoff, o.spent)))
	if verdict.Permanent || o.spent >= int64(j.kind.MaxAttempts) || j.expiredAt(o.due) {
		o.status = Failed
	}
	return o
}

// later runs the job again after a delay, and spends nothing.
func (j *job) later(at Instant, delay time.Duration) outcome {
	o := outcome{status: openStatus(j.attempts), tally: j.tally, due: at.add(max(delay, 0))}
	o.crashes = 0
	return o
}

// unstarted leaves the job as it was found.
func (j *job) unstarted() outcome {
	return outcome{status: openStatus(j.attempts), tally: j.tally, due: j.arrived, keepsTurn: j.claim != 0}
}

// openStatus is the status of any job that has a due row.
func openStatus(attempts int64) Status {
	if attempts > 0 {
		return Retrying
	}
	return Pending
}

// deferral is the outcome of a run that was stopped through no fault of the handler's. The delay
// grows with the job's age, so that a pile of blocked jobs does not crowd out the others.
func (j *job) deferral(at Instant) outcome {
	return j.later(at, jitter(min(max(at.sub(j.since)/4, 500*time.Millisecond), 10*time.Second)))
}

// crash is the outcome of a run that broke its connection while the database was well.
func (j *job) crash(at Instant, err error) outcome {
	o := j.deferral(at)
	o.crashes, o.reason = j.crashes+1, errorText(err)
	return o
}

// abortion fails the job for a reason that is not an attempt.
func (j *job) abortion(reason string) outcome {
	return outcome{status: Failed, tally: j.tally, reason: reason}
}

// unfit gives the reason why a claimed job must not run again, if there is one.
func (j *job) unfit(at Instant) string {
	switch {
	case j.crashes > suspectAt+loneCrashes:
		return fmt.Sprintf("the process or its connection died %d times while this job ran alone", loneCrashes)
	case j.expiredAt(at):
		return fmt.Sprintf("the job did not succeed within %s of its first run", j.kind.RetryFor)
	}
	return ""
}

func (j *job) expiredAt(t Instant) bool {
	return j.kind.RetryFor > 0 && t.sub(j.since) > j.kind.RetryFor
}
