package lab

import (
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/lab/worker"
)

// eventOf tells a worker's report in the timeline's words. Locks and writes are shown only for a
// transaction that carries an effect.
func eventOf(r worker.Report) (e evidence.Event, shown bool) {
	e = evidence.Event{At: r.At, Key: r.Key, Detail: r.Text}
	completing := r.Status == engine.Completed
	switch r.Point {
	case engine.Announced:
		e.Kind = evidence.Publish
	case engine.Delivered:
		if e.Kind, e.Redelivered = evidence.Deliver, &r.Redelivered; r.Redelivered {
			e.Kind = evidence.Redeliver
		}
	case worker.Ran:
		e.Kind = "run"
	case engine.BeforeFence:
		e.Kind, e.Detail = "lock", "asked for"
		return e, completing
	case engine.AfterFence:
		if e.Kind, e.Detail = "lock", "got: the job is another's"; r.Won {
			e.Detail = "got: the job is ours"
		}
		return e, completing
	case engine.BeforeCommit:
		e.Kind, e.Detail = evidence.Write, "not yet committed"
		return e, completing && r.Won
	case engine.AfterCommit:
		e.Kind, e.Detail = evidence.Commit, committed(r.Sighting)
	case engine.Acknowledged:
		e.Kind, e.Detail = evidence.Acknowledge, ""
	case worker.Held:
		e.Kind, e.Detail = "hold", "at "+r.Text
	case worker.Flawed:
		e.Kind = evidence.Fault
	}
	return e, e.Kind != ""
}

func committed(job engine.Sighting) string {
	switch {
	case !job.Won:
		return "no effect: a duplicate"
	case job.Status == engine.Completed:
		return "effect and key together"
	}
	return "no effect: stored as " + string(job.Status)
}
