package engine

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// Owners of a due row that are not processes.
const (
	unclaimed int64 = 0
	// suspect rows were in flight at repeated crashes, and are claimed only to run alone.
	suspect int64 = -1
)

const (
	maxClaim = 512
	// A worker holds few jobs that it cannot start, so that other processes can, and a bounded number
	// that wait for their commit.
	claimAhead   = 16
	commitAhead  = 1024
	maxHeldBytes = 32 << 20
	// noticeDelay is how long a due job is left for its notification to bring.
	noticeDelay = 3 * time.Second
)

// claims numbers this node's claims and counts the jobs in hand under each. A number is never used
// twice, so the fence can tell a claim from any earlier or later one on the same job.
type claims struct {
	mu   sync.Mutex
	last int64
	open map[int64]int
}

func (c *claims) next() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last++
	c.open[c.last] = 1
	return c.last
}

func (c *claims) drop(claim int64, jobs int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[claim] -= jobs; c.open[claim] == 0 {
		delete(c.open, claim)
	}
}

func (c *claims) held(claim int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open[claim] > 0
}

// claimAll is the worker's loop: it claims what notifications name, and sweeps for the rest.
func (w *worker) claimAll() {
	w.n.repeat("claiming "+w.kind.Name+" jobs", w.wake, func() (bool, error) {
		if !w.n.gate.enter(w.n.ctx, 1) {
			return false, nil
		}
		defer w.n.gate.leave(1)
		if err := w.claimNoticed(); err != nil {
			return false, err
		}
		return w.sweep()
	})
	w.dropNotices()
}

// room is how many more jobs and bytes the worker can take. The caller holds w.mu.
func (w *worker) room() (jobs, bytes int) {
	jobs = min(maxClaim, w.kind.Concurrency+claimAhead-len(w.running)-len(w.queue), w.kind.Concurrency+commitAhead-w.held)
	if bytes = maxHeldBytes - w.heldBytes; bytes <= 0 || jobs < claimAhead/2 {
		w.hungry = true
		return 0, 0
	}
	return jobs, bytes
}

// feed wakes a claimer that was waiting for room. The caller holds w.mu.
func (w *worker) feed() {
	if w.hungry {
		if jobs, _ := w.room(); jobs > 0 {
			w.hungry = false
			w.wake.send()
		}
	}
}

func (w *worker) sweepDelay() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.subscribed {
		return noticeDelay
	}
	return 0
}

func (w *worker) sweepSoon() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.overdue = true
	w.wake.send()
}

// sweep claims the oldest due jobs. While notifications keep the worker busy it takes a batch a
// second, which is enough that none is stranded.
func (w *worker) sweep() (more bool, err error) {
	at := now()
	w.mu.Lock()
	limit, budget := w.room()
	busy := len(w.notices) > 0 && at.sub(w.mark.lastFull) < time.Second
	if !w.overdue || limit == 0 || busy {
		defer w.mu.Unlock()
		return limit > 0 && len(w.notices) > 0, nil
	}
	w.overdue = false
	w.mu.Unlock()

	jobs, reached, err := w.claimDue(unclaimed, w.mark.from(at), at.add(-w.sweepDelay()), limit, budget)
	if err != nil || len(jobs) > 0 {
		w.sweepSoon()
	}
	if len(jobs) > 0 {
		w.mark.advance(reached, at)
	}
	w.launch(jobs)
	return w.hasNotices(), err
}

func (w *worker) claimDue(owner int64, from, until Instant, limit, budget int) ([]*job, Instant, error) {
	return w.claim(nil, OpClaim, owner, from, until, int64(limit), int64(budget))
}

// claim takes due rows and loads their jobs, oldest first, and gives the time of the newest. If it
// fails, rows may be left under a claim that nobody holds, and the heartbeat releases those.
func (w *worker) claim(before []Stmt, op Op, args ...any) (jobs []*job, newest Instant, err error) {
	n := w.n
	claim := n.claims.next()
	defer func() { n.claims.drop(claim, 1-len(jobs)) }()

	var rows []*job
	byID := map[ID]*job{}
	err = n.e.chore(n.hard, Write, append(before, Stmt{
		Op: op, Args: append([]any{n.id, claim, now(), w.kind.Name}, args...),
		Scan: func(r Row) error {
			j := &job{kind: w.kind, claim: claim}
			err := r.Scan(&j.id, &j.next.due, &j.attempts, &j.spent, &j.crashes, &j.since)
			j.attempts-- // the row names the attempt to come
			rows, byID[j.id] = append(rows, j), j
			return err
		},
	})...)
	if err != nil || rows == nil {
		return nil, 0, err
	}
	// A row whose job cannot be read fails, rather than being claimed for ever.
	for _, j := range rows {
		j.next.reason = "the job's own row is missing"
	}
	err = readBodies(n.hard, reader{n.e}, column(rows, jobID), func(b body) {
		j := byID[b.id]
		j.tenant, j.key, j.payload, j.next.reason = b.tenant, b.key, b.payload, ""
		var unreadable error
		if j.message, unreadable = parseOrigin(b.origin, b.payload); unreadable != nil {
			j.next.reason = errorText(unreadable)
		}
	})
	if err != nil {
		return nil, 0, err
	}
	slices.SortStableFunc(rows, func(a, b *job) int { return cmp.Compare(a.next.due, b.next.due) })
	return rows, rows[len(rows)-1].next.due, nil
}

// launch runs claimed jobs, and fails those that must not run. The caller is inside the gate.
func (w *worker) launch(jobs []*job) {
	fit := jobs[:0]
	for _, j := range jobs {
		if reason := cmp.Or(j.next.reason, j.unfit()); reason != "" {
			j.next = j.abortion(reason)
			w.n.commits.add(j)
		} else {
			fit = append(fit, j)
		}
	}
	w.n.gate.join(len(fit))
	w.start(fit...)
}
