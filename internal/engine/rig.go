package engine

import (
	"cmp"
	"context"
	"time"
)

// Rig instruments an engine for tests and the crash lab. It travels in a context value that only
// this module can make, so nothing in a user's program or environment can switch it on.
type Rig struct {
	// Probe is called at each Point, and holds the engine there until it returns.
	Probe func(Point, []Sighting)
	// Beat is the interval between heartbeats. Claims are taken over after ten silent ones.
	Beat time.Duration
	// Now gives every time that is stored, or compared with a stored one. Timers stay real.
	Now func() time.Time
	// Made, if set, is given the engine.
	Made func(*Engine)
}

// Point is a boundary at which a process may die.
type Point string

// The points, in the order in which a job meets them.
const (
	// Announced: the broker has confirmed the notification, and the dispatcher has not recorded it.
	Announced Point = "announced"
	// Delivered: a message or a notification has arrived.
	Delivered Point = "delivered"
	// BeforeFence: the transaction is about to ask for its locks.
	BeforeFence Point = "before-fence"
	// AfterFence: it has them, and Won is set.
	AfterFence Point = "after-fence"
	// BeforeCommit: everything is written, and COMMIT has not been sent.
	BeforeCommit Point = "before-commit"
	// AfterCommit: the commit is durable, and nothing has been acknowledged.
	AfterCommit Point = "after-commit"
	// Acknowledged: the acknowledgement has been handed to the broker's client.
	Acknowledged Point = "acknowledged"
)

// Sighting is a job at a Point. A notification has only an ID until it is claimed.
type Sighting struct {
	ID          ID
	Key         string
	Status      Status
	Redelivered bool
	Won         bool

	job *job
}

type rigKey struct{}

// WithRig returns a context that instruments the engine that is made with it.
func WithRig(ctx context.Context, rig Rig) context.Context {
	return context.WithValue(ctx, rigKey{}, rig)
}

func rigOf(ctx context.Context) Rig {
	rig, _ := ctx.Value(rigKey{}).(Rig)
	rig.Beat = cmp.Or(rig.Beat, time.Second)
	if rig.Now == nil {
		rig.Now = time.Now
	}
	return rig
}

func (e *Engine) probe(at Point, jobs ...*job) {
	if e.rig.Probe != nil {
		e.rig.Probe(at, column(jobs, func(j *job) Sighting {
			return Sighting{ID: j.id, Key: j.key, Status: j.try.status, Redelivered: j.redelivered, Won: j.won, job: j}
		}))
	}
}
