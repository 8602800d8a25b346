package engine

import (
	"cmp"
	"slices"
	"sync"
)

// Owners of a due row that are not processes.
const (
	unclaimed int64 = 0
	// suspect rows were in flight at repeated crashes, and are claimed only to run alone.
	suspect int64 = -1
	// waiting rows are behind another in their line.
	waiting int64 = -2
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

// claim takes due rows and loads their jobs, oldest first. run executes a statement, with the
// arguments that every claim begins with and its own, in a transaction. If that fails, rows may be
// left under a claim that nobody holds, and the heartbeat releases those.
func (w *worker) claim(run func(stmt func(Op, ...any) Stmt, claimed func() int) error) (jobs []*job, err error) {
	n := w.n
	claim := n.claims.next()
	defer func() { n.claims.drop(claim, 1-len(jobs)) }()

	var rows []*job
	byID := map[ID]*job{}
	scan := func(r Row) error {
		// A row whose job cannot be read fails, rather than being claimed for ever.
		j := &job{kind: w.kind, claim: claim, next: outcome{reason: "the job's own row is missing"}}
		err := r.Scan(&j.id, &j.arrived, &j.attempts, &j.spent, &j.crashes, &j.since, &j.place)
		j.attempts-- // the row names the attempt to come
		rows, byID[j.id] = append(rows, j), j
		return err
	}
	err = run(func(op Op, args ...any) Stmt {
		return Stmt{Op: op, Args: append([]any{n.id, claim, n.e.now(), w.kind.Name}, args...), Scan: scan}
	}, func() int { return len(rows) })
	if err != nil {
		return nil, err
	}
	err = readBodies(n.hard, reader{n.e}, column(rows, jobID), func(b body) {
		j := byID[b.id]
		j.tenant, j.typ, j.key, j.payload, j.next.reason = b.tenant, b.typ, b.key, b.payload, ""
		j.was, j.cause = openStatus(j.attempts), b.cause
		if unreadable := j.restore(b.extras); unreadable != nil {
			j.next.reason = errorText(unreadable)
		}
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b *job) int { return cmp.Compare(a.arrived, b.arrived) })
	return rows, nil
}

// claimDue claims the oldest jobs in a range.
func (w *worker) claimDue(p peek, from Instant, limit, budget int) ([]*job, error) {
	return w.claim(func(stmt func(Op, ...any) Stmt, claimed func() int) error {
		return w.claimWithin(limit, func(limit int) Stmt {
			return stmt(OpClaim, p.owner, p.priority, from, p.until, int64(limit), int64(budget))
		}, claimed)
	})
}

// launch runs claimed jobs, and fails those that must not run. The caller is inside the gate.
func (w *worker) launch(jobs []*job) {
	fit, at := jobs[:0], w.n.e.now()
	for _, j := range jobs {
		if reason := cmp.Or(j.next.reason, j.unfit(at)); reason != "" {
			j.next = j.abortion(reason)
			w.n.commits.add(j)
		} else {
			fit = append(fit, j)
		}
	}
	w.n.gate.join(len(fit))
	w.start(fit...)
}
