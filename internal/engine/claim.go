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

// taking is one claim in the making.
type taking struct {
	w     *worker
	claim int64
	jobs  []*job
	byID  map[ID]*job
}

// claim takes due rows and loads their jobs, oldest first. run is the transaction, built from the
// taking's stmt and ending with its last. If that fails, rows may be left under a claim that nobody
// holds, and the heartbeat releases those.
func (w *worker) claim(run func(*taking) error) (jobs []*job, err error) {
	n := w.n
	t := &taking{w: w, claim: n.claims.next(), byID: map[ID]*job{}}
	defer func() { n.claims.drop(t.claim, 1-len(jobs)) }()
	if err = run(t); err == nil && len(t.jobs) > 0 && t.loadsLater() {
		err = n.e.exec(n.hard, Read, t.load())
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(t.jobs, func(a, b *job) int { return cmp.Compare(a.arrived, b.arrived) })
	return t.jobs, nil
}

// stmt is a statement that claims, with the arguments that every one begins with and its own.
func (t *taking) stmt(op Op, args ...any) Stmt {
	w := t.w
	return Stmt{Op: op, Args: append([]any{w.n.id, t.claim, w.n.e.now(), w.kind.Name}, args...), Scan: func(r Row) error {
		// A row whose job cannot be read fails, rather than being claimed for ever.
		j := &job{kind: w.kind, claim: t.claim, next: outcome{reason: "the job's own row is missing"}}
		err := r.Scan(&j.id, &j.arrived, &j.attempts, &j.spent, &j.crashes, &j.since, &j.place, &j.lineID)
		j.attempts-- // the row names the attempt to come
		t.jobs, t.byID[j.id] = append(t.jobs, j), j
		return err
	}}
}

// last is what travels with the claim's COMMIT.
func (t *taking) last() (stmts []Stmt) {
	if len(t.jobs) == 0 {
		return nil
	}
	if !t.durable() {
		stmts = append(stmts, Stmt{Op: OpRelax})
	}
	if !t.loadsLater() {
		stmts = append(stmts, t.load())
	}
	return stmts
}

// durable reports whether the claim waits for the disk. One that a database crash loses costs only a
// second run, since the fence refuses the first. That is too much where runs must not overlap or are
// counted, as they are when a job may be what crashes the database.
func (t *taking) durable() bool {
	k := t.w.kind
	return k.limited() || k.RetryFor > 0 || k.long() || t.w.n.health.shaky() ||
		slices.ContainsFunc(t.jobs, func(j *job) bool { return j.place > 0 || j.crashes > 0 })
}

// loadsLater keeps the reading of payloads off a database's only writer.
func (t *taking) loadsLater() bool { return t.w.n.e.driver.Writers() == 1 }

func (t *taking) load() Stmt {
	return bodies(column(t.jobs, jobID), func(b body) {
		j := t.byID[b.id]
		j.tenant, j.typ, j.key, j.payload, j.next.reason = b.tenant, b.typ, b.key, b.payload, ""
		j.was, j.cause = openStatus(j.attempts), b.cause
		if unreadable := j.restore(b.extras); unreadable != nil {
			j.next.reason = errorText(unreadable)
		}
	})
}

// claimDue claims the oldest jobs in a range.
func (w *worker) claimDue(p peek, from Instant, limit, budget int) ([]*job, error) {
	return w.claim(func(t *taking) error {
		return t.within(p.owner, limit, func(limit int) Stmt {
			return t.stmt(OpClaim, p.owner, p.priority, from, p.until, int64(limit), int64(budget), shelf(w.kind.Name))
		})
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
