package engine

import (
	"context"
	"time"
)

// Limits that hold across processes are applied as jobs are claimed, under the lock on the type's
// row. A job that waits for one is simply not claimed, so it spends nothing.

// rateSlack is how far behind its pace a type may fall and still catch up. It covers the interval
// between two looks at the database.
const rateSlack = 2 * scoutEvery

func (k *Kind) limited() bool { return k.MaxRunning > 0 || k.Rate > 0 }

// meter is a type's use of its limits.
type meter struct {
	running int64
	// next is when the pace allows another job to start.
	next Instant
}

// allowance is how many more jobs may start at a time, up to limit.
func (m meter) allowance(k *Kind, at Instant, limit int) int {
	if k.MaxRunning > 0 {
		limit = min(limit, k.MaxRunning-int(m.running))
	}
	if k.Rate > 0 {
		if m.next > at {
			return 0
		}
		limit = min(limit, 1+int(at.sub(m.pace(at))/k.interval()))
	}
	return max(limit, 0)
}

func (m meter) pace(at Instant) Instant { return max(m.next, at.add(-rateSlack)) }

// after is the meter's next once jobs have started.
func (m meter) after(k *Kind, at Instant, jobs int) Instant {
	return m.pace(at).add(time.Duration(jobs) * k.interval())
}

func (k *Kind) interval() time.Duration {
	return max((k.RatePer / time.Duration(k.Rate)).Round(time.Microsecond), time.Microsecond)
}

// claimWithin runs a claim that keeps to the type's limits. claimed says how many rows it took.
func (w *worker) claimWithin(limit int, claim func(limit int) Stmt, claimed func() int) error {
	k, e := w.kind, w.n.e
	if !k.limited() {
		return e.transact(w.n.hard, &claimMode, []Stmt{claim(limit)})
	}
	var m meter
	var at Instant
	return e.transact(w.n.hard, &claimMode, []Stmt{
		{Op: OpLockType, Args: []any{k.Name}, Scan: scanOne(&m.next)},
		{Op: OpRunning, Args: []any{k.Name}, Scan: scanOne(&m.running)},
	}, func() []Stmt {
		at = now()
		limit = m.allowance(k, at, limit)
		if w.throttled.Store(limit == 0); limit == 0 {
			return nil
		}
		return []Stmt{claim(limit)}
	}, func() []Stmt {
		if k.Rate == 0 || claimed() == 0 {
			return nil
		}
		return []Stmt{{Op: OpPace, Args: []any{k.Name, m.after(k, at, claimed())}}}
	})
}

// SetPaused stops or restarts a type in every process. Jobs that have started are left to finish.
func (e *Engine) SetPaused(ctx context.Context, typ string, paused bool) error {
	if err := e.outside(ctx); err != nil {
		return err
	}
	if err := checkTypeName(typ); err != nil {
		return err
	}
	return e.unavailable(e.transact(ctx, &operatorMode, []Stmt{{Op: OpPause, Args: []any{typ, paused}}}))
}

// pausedTypes is the statement that fills a set with the paused types.
func pausedTypes(paused map[string]bool) Stmt {
	return Stmt{Op: OpPaused, Scan: func(r Row) error {
		var typ string
		err := r.Scan(&typ)
		paused[typ] = true
		return err
	}}
}

// shelve returns the jobs that have not started to the database.
func (w *worker) shelve() {
	jobs := w.takeQueue()
	for _, j := range jobs {
		j.next = j.later(0)
	}
	w.n.commits.add(jobs...)
}
