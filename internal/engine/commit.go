package engine

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// txn is one try at committing a group of jobs, and the only way in which an outcome is written:
//
//  1. fence: insert each new key, and remove each claimed due row. Whoever succeeds has won.
//  2. write: run the winners' queued statements (write.go).
//  3. seal: add their follow-ups, events and outcomes (ledger.go), and commit.
//
// Nothing that a txn finds is believed until it commits, so the next try fences again.
type txn struct {
	e    *Engine
	db   Runner
	jobs []*job
	plan
	// process is who the claims belong to.
	process int64
	// joined marks the caller's own transaction, which the engine neither begins nor commits.
	joined bool

	at        Instant
	began     time.Time
	pending   []Stmt
	followUps []*job
	// scheduled are the jobs that get a due row, and due says which of those can run at once.
	scheduled []*job
	due       map[dueAt]bool
	published bool
	sample    sample

	// Where the try failed, and on whose statement if that is known.
	stage   stage
	culprit *job
}

type stage int

const (
	opening stage = iota
	fencing
	writing
	sealing
)

// idleLimit is how long a frozen process can keep a group's locks.
const idleLimit = 10 * time.Second

func (t *txn) commit(ctx context.Context) error {
	if err := t.fence(ctx); err != nil {
		return err
	}
	if err := t.write(ctx); err != nil {
		return err
	}
	return t.seal(ctx)
}

func (t *txn) fence(ctx context.Context) error {
	t.at, t.began = t.e.now(), time.Now()
	for _, j := range t.jobs {
		j.try, j.won = j.next, false
	}
	t.e.probe(BeforeFence, t.jobs...)
	if !t.joined {
		t.send(Stmt{Op: OpBegin, Mode: &t.mode})
	}
	t.insert(filter(t.jobs, func(j *job) bool { return j.claim == 0 && !j.absorbed }))
	if claimed := filter(t.jobs, func(j *job) bool { return j.claim != 0 }); claimed != nil {
		// Of two runs of one job, only the later claim can hold.
		slices.SortFunc(claimed, func(a, b *job) int { return cmp.Or(compareIDs(a.id, b.id), cmp.Compare(b.claim, a.claim)) })
		claimed = slices.CompactFunc(claimed, sameID)
		claims := column(claimed, func(j *job) int64 { return j.claim })
		t.send(Stmt{Op: OpRedeem, Args: []any{column(claimed, jobID), claims, t.process}, Scan: markWinners(claimed)})
	}
	t.stage = fencing
	began := time.Now()
	if err := t.flush(ctx); err != nil {
		return err
	}
	t.sample.roundTrip = time.Since(began)
	t.e.probe(AfterFence, t.jobs...)
	return compare(ctx, t, filter(t.jobs, (*job).lostKey))
}

// lostKey reports whether the fence found the job's key taken.
func (j *job) lostKey() bool { return !j.won && j.claim == 0 && !j.absorbed && j.key != "" }

// insert tries for the jobs' keys, each once and in sorted order so that racing groups cannot deadlock.
func (t *txn) insert(jobs []*job) {
	if len(jobs) == 0 {
		return
	}
	order := make([]int32, len(jobs))
	for i, j := range jobs {
		order[i], j.created = int32(i), t.at-Instant(len(jobs)-1-i) // so that lists keep their order
	}
	slices.SortFunc(order, func(a, b int32) int {
		if c := compareIDs(jobs[a].id, jobs[b].id); c != 0 {
			return c
		}
		return int(a - b) // of two with one key, the first wins
	})
	sorted := column(order, func(i int32) *job { return jobs[i] })
	sorted = slices.CompactFunc(sorted, sameID)
	insert := t.insertStmt(sorted)
	insert.Scan = markWinners(sorted)
	t.send(insert)
}

func sameID(a, b *job) bool { return a.id == b.id }

func markWinners(jobs []*job) func(Row) error {
	byID := make(map[ID]*job, len(jobs))
	for _, j := range jobs {
		byID[j.id] = j
	}
	var id ID
	dest := []any{&id}
	return func(r Row) error {
		err := r.Scan(dest...)
		if j := byID[id]; err == nil && j != nil {
			j.won = true
		}
		return err
	}
}

func (t *txn) seal(ctx context.Context) error {
	t.stage = sealing
	if err := t.follow(ctx); err != nil {
		return err
	}
	if err := t.record(ctx); err != nil {
		return err
	}
	if t.joined {
		return t.flush(ctx)
	}
	if t.e.rig.Probe != nil {
		if err := t.flush(ctx); err != nil {
			return err
		}
		t.e.probe(BeforeCommit, t.jobs...)
	}
	t.send(Stmt{Op: OpCommit})
	if err := t.flush(ctx); err != nil {
		if t.e.driver.Classify(err).broken() {
			for _, j := range t.jobs {
				j.unsure = j.unsure || j.won || j.counted()
			}
		}
		return err
	}
	t.e.probe(AfterCommit, t.jobs...)
	t.e.announce(t)
	return nil
}

// follow inserts the jobs that the winners leave behind. They pass the same fence as any other.
func (t *txn) follow(ctx context.Context) error {
	var parents []*job
	for _, j := range t.jobs {
		for _, f := range t.e.followUps(j) {
			f.try, f.won = f.next, false
			t.followUps, parents = append(t.followUps, f), append(parents, j)
		}
	}
	if parents == nil {
		return nil
	}
	t.insert(t.followUps)
	if err := t.flush(ctx); err != nil {
		return err
	}
	if err := compare(ctx, t, filter(t.followUps, (*job).lostKey)); err != nil {
		return err
	}
	for i, f := range t.followUps {
		if f.lostKey() && f.standing == conflicting && parents[i].try.status == Completed {
			t.culprit = parents[i]
			return Permanent(f.conflict())
		}
	}
	return nil
}

// followUps are the jobs that j's outcome submits.
func (e *Engine) followUps(j *job) []*job {
	switch {
	case j.succeeds():
		return j.effects.followUps
	case j.won && j.try.status == Failed && j.key != "" && j.kind.OnFailure != "" && !j.misnamed():
		f, _ := newJob(e.kind(j.kind.OnFailure), j.tenant, j.id.String(), j.payload) // its key and tenant are valid
		f.trace = j.trace
		return []*job{f}
	}
	return nil
}

// succeeds reports whether the job's effects belong in the current transaction.
func (j *job) succeeds() bool { return j.won && j.try.status == Completed }

func (t *txn) send(s Stmt) { t.pending = append(t.pending, s) }

// flush runs what was sent. It stops at the first statement that fails or has the wrong count.
func (t *txn) flush(ctx context.Context) error {
	stmts := t.pending
	t.pending = nil
	if len(stmts) == 0 {
		return nil
	}
	done, err := t.Run(ctx, stmts)
	if err == nil {
		done = len(stmts)
	}
	for _, s := range stmts[:done] {
		if s.owner != nil && s.want != AnyRows && s.Affected != s.want {
			t.culprit = s.owner
			return &countError{sql: s.SQL, want: s.want, got: s.Affected}
		}
	}
	if err != nil {
		t.culprit = stmts[done].owner
		if stmts[done].Op == OpBegin {
			t.stage = opening
		}
	}
	return err
}

// Run gives up on a database that stays silent for longer than its own limits allow.
func (t *txn) Run(ctx context.Context, stmts []Stmt) (int, error) {
	if !t.joined {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, t.mode.StatementLimit+callLimit)
		defer cancel()
	}
	return t.db.Run(ctx, stmts)
}
