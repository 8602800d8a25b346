package engine

import (
	"slices"
	"sync"
	"time"
)

// policy decides how one job type's groups commit, from what its transactions have cost and met.
// It touches neither the clock nor the database, and no promise depends on it: only speed does.
type policy struct {
	mu sync.Mutex
	// Decaying totals of the time in statements and the jobs that ran them.
	took, jobs float64
	// recent has the latest costs. Waits and noise only add to one, so the least is the work itself.
	recent    [16]time.Duration
	samples   int
	roundTrip time.Duration
	// Until when groups take turns, and set savepoints.
	contendedUntil, guardedUntil time.Time
	plans                        int
}

const (
	maxGroup   = 256
	firstGroup = 16
	// groupTime is how long a group should hold its locks.
	groupTime = 10 * time.Millisecond
	// A job that costs more than costly gains little from sharing a commit, and much from running
	// beside others.
	costly = 250 * time.Microsecond
	// memory is how long a conflict or a refusal shapes the groups after it.
	memory = 3 * time.Second

	// A group gives up on a lock long before a deadlock with the application would be detected.
	groupLockWait     = 20 * time.Millisecond
	impatientLockWait = time.Millisecond
	loneLockWait      = 200 * time.Millisecond
	waiterLockWait    = time.Second
	// A statement that is slower than groupStatementLimit leaves its group.
	groupStatementLimit = 2 * time.Second
)

// plan is how one transaction runs.
type plan struct {
	mode Mode
	// guarded sets savepoints, so that a refused statement costs little.
	guarded bool
	// impatient defers a blocked job, because too many are waiting already.
	impatient bool
	// hurried sends the statements with the COMMIT, which saves a round trip but measures nothing.
	hurried bool
}

// sample is what a transaction measured.
type sample struct {
	jobs, trips int
	took        time.Duration // in statements
	roundTrip   time.Duration // of the fence
	troubled    bool
}

func (p *policy) cost() time.Duration {
	if p.jobs == 0 {
		return 0
	}
	return time.Duration(p.took / p.jobs)
}

// shape gives the most jobs for the next group, and whether more lanes than two would help.
func (p *policy) shape(at time.Time) (size int, wide bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	cost, dear := p.cost(), p.dear()
	switch {
	case p.jobs == 0:
		return firstGroup, false
	case dear && at.Before(p.contendedUntil):
		return 1, true
	case !dear && cost < 4*costly:
		cost = min(cost, costly) // small groups would measure mostly noise
	}
	return min(maxGroup, max(1, int(max(groupTime, 10*p.roundTrip)/max(cost, 1)))), dear
}

// dear reports whether jobs are costly beyond doubt. Many lanes slow each other and would then
// confirm a wrong guess, so a close call takes more evidence.
func (p *policy) dear() bool {
	least := slices.Min(p.recent[:min(max(p.samples, 1), len(p.recent))])
	return least > costly && p.samples >= len(p.recent)/2 || least > 4*costly && p.samples >= 3
}

// plan describes the transaction for a group of size jobs. crowded says that no more jobs can wait
// for a lock alone.
func (p *policy) plan(at time.Time, size int, timeout time.Duration, crowded bool) plan {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.plans++
	contended := at.Before(p.contendedUntil)
	pl := plan{hurried: size <= 4 && p.jobs > 0 && p.plans%8 != 0}
	if size == 1 {
		pl.mode = Mode{LockWait: loneLockWait, StatementLimit: timeout, IdleLimit: idleLimit}
		if crowded {
			pl.mode.LockWait = groupLockWait
		}
		return pl
	}
	pl.mode = Mode{Lock: Shared, LockWait: groupLockWait, StatementLimit: groupStatementLimit, IdleLimit: idleLimit}
	pl.guarded = at.Before(p.guardedUntil)
	if contended {
		pl.mode.Lock = Exclusive
	}
	if contended && crowded {
		pl.mode.LockWait, pl.guarded, pl.impatient = impatientLockWait, true, true
	}
	return pl
}

// learn takes in a transaction that committed.
func (p *policy) learn(at time.Time, s sample) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.troubled {
		p.guardedUntil = at.Add(memory)
	}
	// The quickest fence, slowly forgotten, stands for the network's share of any round trip.
	if p.roundTrip += p.roundTrip / 256; p.roundTrip == 0 || s.roundTrip < p.roundTrip {
		p.roundTrip = s.roundTrip
	}
	if s.jobs > 0 {
		const decay = 0.8
		took := max(s.took-time.Duration(s.trips)*p.roundTrip, s.took/4)
		p.recent[p.samples%len(p.recent)] = took / time.Duration(s.jobs)
		if p.jobs > 0 {
			// One stall must not make groups of one, which on a busy machine would go on looking costly.
			took = min(took, 4*max(p.cost(), costly)*time.Duration(s.jobs))
		}
		p.took, p.jobs = p.took*decay+float64(took), p.jobs*decay+float64(s.jobs)
		p.samples++
	}
}

// conflicted takes in a lock that a group did not get.
func (p *policy) conflicted(at time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.contendedUntil = at.Add(memory)
}

// refused takes in a statement that ended an unguarded group.
func (p *policy) refused(at time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.guardedUntil = at.Add(memory)
}

// overran takes in a group that ran out of time: what was learnt no longer holds.
func (p *policy) overran() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.took, p.jobs = float64(groupTime), 1
	p.recent[0], p.samples = groupTime, 1
}
