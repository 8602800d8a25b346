package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/calendar"
)

// Schedule submits a job at each tick. The job's key is the schedule's name, "@" and the tick's
// instant, so any number of processes make one job of each tick between them.
type Schedule struct {
	// Name must be unique within the job type. The default is the type's first name.
	Name string
	// Cron is a five-field expression, or a word such as @daily. A time that a change of the clocks
	// skips ticks as the clocks change, and one that it repeats ticks the first time only. An
	// expression that names every hour keeps to elapsed time instead.
	Cron string
	// Zone is the IANA name of Cron's time zone. The default is UTC.
	Zone string
	// Every, in place of Cron, ticks at each multiple of an interval since 1970. It is a second or more.
	Every time.Duration
	// CatchUp runs the ticks that fell while no process could submit them. By default a tick that
	// cannot be submitted within a minute is skipped.
	CatchUp bool
	Tenant  string
}

// tickPatience is how late a tick may be submitted without CatchUp.
const tickPatience = time.Minute

type ticker struct {
	Schedule
	id   ID
	job  Submission
	next func(after time.Time) time.Time
}

// Schedule adds a schedule whose jobs are copies of s.
func (e *Engine) Schedule(sched Schedule, s Submission) error {
	first := s.Type // a renamed type keeps its ticks
	if k := e.kind(s.Type); k != nil {
		first = k.first
	}
	if sched.Name == "" {
		sched.Name = first
	}
	s.Tenant = sched.Tenant
	t := &ticker{Schedule: sched, job: s, id: deriveID("schedule", sched.Tenant, first, sched.Name)}
	var err error
	if t.next, err = calendar.Parse(sched.Cron, sched.Zone, sched.Every); err == nil {
		_, err = e.prepare(t.tick(latest.Add(-time.Nanosecond)))
	}
	if err != nil {
		return fmt.Errorf("schedule %q: %w", sched.Name, err)
	}
	return e.amend(func() error {
		if e.tickers[t.id] != nil {
			return fmt.Errorf("job type %q has two schedules named %q", s.Type, sched.Name)
		}
		e.tickers[t.id] = t
		return nil
	})
}

func (t *ticker) tick(at time.Time) Submission {
	s := t.job
	s.Key = t.Name + "@" + at.UTC().Format(time.RFC3339Nano)
	return s
}

// runTicker submits a schedule's ticks as they fall due.
func (n *node) runTicker(t *ticker) {
	trouble := troubles{log: n.e.Logger}
	last, placed := n.e.rig.Now(), false
	var placedAt time.Time
	for failures := int64(0); n.ctx.Err() == nil; {
		var err error
		if !placed {
			last, err = n.placeTicker(t, last)
			placed, placedAt = err == nil, n.e.rig.Now()
		} else if next := t.next(last); next.IsZero() {
			return
		} else if wait := next.Sub(n.e.rig.Now()); wait > 0 && n.e.rig.Now().Sub(last) < tickPatience {
			sleep(n.ctx, min(wait, 10*time.Second)) // a timer does not follow changes to the clock
		} else if -wait > tickPatience && n.e.rig.Now().Sub(placedAt) > tickPatience {
			placed = false // others may have run these ticks, and their keys may have expired since
		} else {
			last, err = n.submitTicks(t, last)
		}
		if err == nil {
			failures = 0
		} else if failures++; n.ctx.Err() == nil {
			trouble.report("submitting a tick of "+t.Name+" failed; trying again", err)
			sleep(n.ctx, retryDelay(failures))
		}
	}
}

// placeTicker returns the time after which this process owes ticks. A new schedule starts now.
func (n *node) placeTicker(t *ticker, started time.Time) (time.Time, error) {
	var last Instant
	err := n.e.transact(n.ctx, &claimMode, []Stmt{
		{Op: OpTick, Args: []any{t.id, Instant(started.UnixMicro()), false}, Scan: scanOne(&last)},
	})
	if err != nil {
		return started, err
	}
	return last.Time(), nil
}

// submitTicks submits a batch of the ticks since last, and returns the time up to which all are dealt
// with. That moves between ticks too, or a changed expression would owe ticks that nobody missed.
func (n *node) submitTicks(t *ticker, last time.Time) (time.Time, error) {
	upTo, present := last, n.e.rig.Now()
	if oldest := present.Add(-tickPatience); !t.CatchUp && upTo.Before(oldest) {
		upTo = oldest
	}
	var ticks []Submission
	for at := t.next(upTo); !at.IsZero() && !at.After(present) && len(ticks) < maxClaim; at = t.next(at) {
		ticks, upTo = append(ticks, t.tick(at)), at
	}
	if ticks == nil {
		upTo = present
	}
	receipts, err := n.e.Submit(n.ctx, ticks)
	for _, r := range receipts {
		// A conflict is the same tick from a process with another payload.
		if err == nil && !errors.Is(r.Err, ErrConflict) {
			err = r.Err
		}
	}
	if err == nil {
		err = n.e.chore(n.ctx, Write, Stmt{Op: OpTick, Args: []any{t.id, Instant(upTo.UnixMicro()), true}})
	}
	if err != nil {
		return last, err
	}
	return upTo, nil
}
