package engine

import (
	"time"
)

// Limits that hold across processes are applied as jobs are claimed, under the lock on the type's
// row. A job that waits for one is simply not claimed, so it spends nothing.

// maxSkew is how far apart two processes' clocks may be and still share a rate.
const maxSkew = 5 * time.Second

// pacedWithin is how near the next start must be for a timer to wait for it. Until then the scout wakes
// the claimer, and only while jobs are due.
const pacedWithin = 2 * time.Second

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
		limit = min(limit, 1+int(at.sub(m.pace(k, at))/k.interval()))
	}
	return max(limit, 0)
}

func (m meter) pace(k *Kind, at Instant) Instant { return max(m.next, at.add(-k.slack())) }

// after is the meter's next once jobs have started.
func (m meter) after(k *Kind, at Instant, jobs int) Instant {
	return m.pace(k, at).add(time.Duration(jobs) * k.interval())
}

// slack is how far behind its pace a type may fall and still catch up, since claims take time.
func (k *Kind) slack() time.Duration { return min(k.RatePer/20, 200*time.Millisecond) }

// interval is the time between starts. It allows for the slack, so that no period holds more than the rate.
func (k *Kind) interval() time.Duration {
	return ((k.RatePer+k.slack())/time.Duration(k.Rate) + time.Microsecond).Truncate(time.Microsecond)
}

// within runs a claim that keeps to the type's limits.
func (t *taking) within(owner int64, limit int, claim func(limit int) Stmt) error {
	w := t.w
	k, e := w.kind, w.n.e
	if !k.limited() {
		return e.transact(w.n.hard, &claimMode, []Stmt{claim(limit)}, t.last)
	}
	var m meter
	var at Instant
	// Suspects are claimed less often, and would never find a place free unless others left it to them.
	var suspects peeks
	awaited := false
	if owner != suspect && !w.n.slowSuspect.Load() {
		for _, name := range k.names {
			suspects.addSuspects(name, e.now())
		}
	}
	return e.transact(w.n.hard, &claimMode, append([]Stmt{
		{Op: OpLockType, Args: []any{k.first}, Scan: scanOne(&m.next)},
		{Op: OpRunning, Args: []any{k.first}, Scan: scanOne(&m.running)},
	}, suspects.stmts(dawn, func(p peek, _ Instant) {
		limit, awaited = 0, awaited || w.n.workers[p.typ].suspected.Load()
	})...), func() []Stmt {
		if at = e.now(); awaited && m.allowance(k, at, 1) > 0 {
			w.n.placeLeft.send()
		}
		limit = m.allowance(k, at, limit)
		if w.throttled.Store(limit == 0); limit == 0 {
			return nil
		}
		return []Stmt{claim(limit)}
	}, func() []Stmt {
		if k.Rate == 0 {
			return t.last()
		}
		next := m.after(k, at, len(t.jobs))
		if next > at.add(k.interval()+maxSkew) { // left by a slower rate, or a wrong clock
			next = at.add(k.interval())
		}
		if next > at && next.sub(at) < pacedWithin && (len(t.jobs) > 0 || limit == 0) && w.pacer.CompareAndSwap(false, true) {
			time.AfterFunc(min(next.sub(at), scoutEvery), func() { w.pacer.Store(false); w.wake.send() })
		}
		if len(t.jobs) == 0 && next >= m.next {
			return nil
		}
		return append(t.last(), Stmt{Op: OpPace, Args: []any{k.first, next}})
	})
}
