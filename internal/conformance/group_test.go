package conformance_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

// group is a process in which the job "odd" has reached the commit together with its neighbours.
type group struct {
	*process
	credits    jobType
	neighbours []string
}

// eachGroup runs a test on every backend, with stored jobs and with messages.
func eachGroup(t *testing.T, backends []backend, test func(w *world, form func(odd handler) group)) {
	t.Parallel()
	for name, stored := range map[string]bool{"stored": true, "messages": false} {
		t.Run(name, func(t *testing.T) {
			on(t, func(w *world) {
				test(w, func(odd handler) group { return w.group(stored, odd) })
			}, backends...)
		})
	}
}

// group holds the only lane with the job "first" while the others' handlers run, one after another.
// By the time that "last" runs, all between are waiting for the lane, and make up its next group.
func (w *world) group(stored bool, odd handler) group {
	neighbours := numbered("neighbour", 12)
	keys := slices.Concat([]string{"first"}, neighbours[:10], []string{"odd"}, neighbours[10:], []string{"last"})
	held, gathered, shared := w.latch(), w.latch(), w.latch()
	probe := func(at engine.Point, jobs []engine.Sighting) {
		switch {
		case at != engine.BeforeFence || jobs[0].Status != onceward.Completed:
		case jobs[0].Key == "first":
			held.open()
			gathered.pass()
		case len(jobs) >= len(neighbours):
			shared.open()
		}
	}
	p, credits, broker := w.consuming(settings{conns: 2, Probe: probe}, func(ctx context.Context, j *job) error {
		switch j.Key {
		case "first":
			return nil
		case "last":
			gathered.open()
			return nil
		}
		held.pass()
		_ = apply(ctx, j)
		if j.Key == "odd" {
			return odd(ctx, j)
		}
		j.Queue("UPDATE accounts SET balance = balance + 1 WHERE id = 1")
		return nil
	}, onceward.Concurrency(1), onceward.MaxAttempts(1))
	for _, key := range keys {
		if stored {
			credits.submit(key)
		} else {
			broker.send(key)
		}
	}
	p.start()
	shared.await("the group")
	return group{p, credits, neighbours}
}

// outcome waits for a job that may be a message, and so has no row until its first commit.
func (g group) outcome(key string, status onceward.Status, attempts int) *onceward.Record {
	g.w.Helper()
	id := g.credits.ID("", key)
	g.w.eventually("a row for "+key, func() bool { _, err := g.Get(g.w.ctx, id); return err == nil })
	r := g.ends(id, status, attempts)
	g.w.equal("runs of "+key, g.credits.runs.of(key), 1)
	return r
}

// unharmed checks that each neighbour ran once and committed once, beside the other effects.
func (g group) unharmed(others ...string) {
	g.w.Helper()
	for _, key := range g.neighbours {
		g.outcome(key, onceward.Completed, 1)
	}
	g.w.wantEffects(append(others, g.neighbours...)...)
	g.w.equal("balance", g.w.balance(1), len(g.neighbours))
}

var (
	everywhere  = []backend{onSQLite, onPool, onDB}
	anyPostgres = []backend{onPool, onDB}
)

// On SQLite, springTrap rolls back the whole transaction, after which statements would commit on their own.
const (
	trap       = "CREATE TABLE trap (id int); CREATE TRIGGER spring BEFORE INSERT ON trap BEGIN SELECT RAISE(ROLLBACK, 'trapped'); END"
	springTrap = "INSERT INTO trap VALUES (1)"
)

func TestARefusedJobLeavesItsNeighboursAlone(t *testing.T) {
	t.Parallel()
	const deferred = "CREATE TABLE cards (account bigint REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)"
	for name, c := range map[string]struct {
		backends []backend
		setup    string
		scenario
	}{
		"constraint":  {everywhere, "", scenario{statement("UPDATE accounts SET balance = -1"), "check constraint"}},
		"syntax":      {everywhere, "", scenario{statement("UPDATE accounts SET WHERE"), "syntax error"}},
		"argument":    {everywhere, "", scenario{statement(insertEffect, "x", make(chan int)), "chan int"}},
		"count":       {everywhere, "", scenario{queueing(func(j *job) { j.QueueOne("UPDATE accounts SET balance = 99") }), "must affect 1"}},
		"deferred":    {everywhere, deferred, scenario{statement("INSERT INTO cards VALUES (3)"), "foreign key"}},
		"raise":       {[]backend{onSQLite}, trap, scenario{statement(springTrap), "trapped"}},
		"on conflict": {[]backend{onSQLite}, "CREATE TABLE cards (id int UNIQUE ON CONFLICT ROLLBACK)", scenario{statement("INSERT INTO cards VALUES (3), (3)"), "unique"}},
	} {
		t.Run(name, func(t *testing.T) {
			eachGroup(t, c.backends, func(w *world, form func(handler) group) {
				if c.setup != "" {
					w.exec(c.setup)
				}
				g := form(c.handler)
				r := g.outcome("odd", onceward.Failed, 1)
				w.mentions(r.Error, c.failure)
				w.equal("the payload kept", string(r.Payload), `{"amount":1}`)
				g.unharmed()
			})
		})
	}
}

func TestAJobThatKillsItsConnectionLeavesItsNeighboursAlone(t *testing.T) {
	eachGroup(t, anyPostgres, func(w *world, form func(handler) group) {
		g := form(statement("SELECT pg_terminate_backend(pg_backend_pid())"))
		w.mentions(g.outcome("odd", onceward.Failed, 0).Error, "connection kept dying")
		g.unharmed()
	})
}

func TestALockedRowHoldsUpOnlyItsOwnJob(t *testing.T) {
	eachGroup(t, anyPostgres, func(w *world, form func(handler) group) {
		tx := w.open().transaction()
		w.must(tx.exec("UPDATE accounts SET balance = 10 WHERE id = 2"))
		g := form(statement("UPDATE accounts SET balance = balance + 1 WHERE id = 2"))
		g.unharmed()
		w.must(tx.commit())
		g.outcome("odd", onceward.Completed, 1)
		g.unharmed("odd")
		w.equal("the locked account", w.balance(2), 11)
	})
}

func TestASlowStatementLeavesItsGroup(t *testing.T) {
	on(t, func(w *world) {
		// Slower than a group allows, and well within the job's own timeout.
		g := w.group(true, statement("SELECT pg_sleep(2.2)"))
		g.outcome("odd", onceward.Completed, 1)
		g.unharmed("odd")
	}, onPool)
}

func TestAnEndlessStatementSpendsAnAttempt(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		endless := w.pick("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n", "SELECT pg_sleep(600)")
		stuck := p.handle("stuck", then(statement(endless)), onceward.Timeout(500*time.Millisecond), onceward.MaxAttempts(1))
		credits := p.handle("credit", apply)
		p.start()
		p.ends(stuck.submit("stuck"), onceward.Failed, 1)
		p.completes(credits.submit("a"))
		w.wantEffects("a")
	})
}

func TestSetLocalDoesNotReachNeighbours(t *testing.T) {
	eachGroup(t, anyPostgres, func(w *world, form func(handler) group) {
		w.exec("ALTER TABLE effects ADD COLUMN actor text DEFAULT current_setting('app.actor', true)")
		g := form(func(_ context.Context, j *job) error {
			j.Queue("SET LOCAL app.actor = 'odd'")
			j.Queue("UPDATE effects SET actor = DEFAULT WHERE key = 'odd'")
			return nil
		})
		g.outcome("odd", onceward.Completed, 1)
		g.unharmed("odd")
		w.equal("rows with the setting", w.texts("SELECT key FROM effects WHERE actor = 'odd'"), []string{"odd"})
	})
}

func TestHundredsOfBlockedJobsDoNotStopTheRest(t *testing.T) {
	on(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", then(queueing(func(j *job) {
			j.QueueOne("UPDATE accounts SET balance = balance + 1 WHERE id = $1", j.Payload.Amount)
		})))
		tx := w.open().transaction()
		w.must(tx.exec("SELECT FROM accounts WHERE id = 2 FOR UPDATE"))
		keys := numbered("k", 280)
		all := items(keys...)
		for i := range all {
			all[i].Payload.Amount = 1 + min(i%4, 1)
		}
		receipts, err := credits.SubmitAll(w.ctx, all...)
		w.must(err)
		p.start()
		w.eventually("the jobs on the free row", func() bool { return w.balance(1) == 70 })
		w.must(tx.rollback())
		// While this many wait, any job that meets a lock may run again, with no attempt spent.
		for _, r := range receipts {
			p.completes(r.ID)
		}
		w.wantEffects(keys...)
		w.equal("balances", []int{w.balance(1), w.balance(2)}, []int{70, 210})
	}, onPool)
}

func TestManyRefusalsAmongManyJobs(t *testing.T) {
	t.Parallel()
	t.Run("one lane", func(t *testing.T) {
		each(t, func(w *world) { w.equal("repeated runs", w.manyRefusals(2), 0) })
	})
	// Lanes wait for each other's lock on the account, and a blocked job may run again.
	t.Run("several lanes", func(t *testing.T) { eachPostgres(t, func(w *world) { w.manyRefusals(4) }) })
}

func (w *world) manyRefusals(conns int) (repeatedRuns int) {
	var shared atomic.Bool
	p := w.open(settings{conns: conns, Probe: func(at engine.Point, jobs []engine.Sighting) {
		if at == engine.AfterCommit && jobs[0].Status != onceward.Pending && len(jobs) > 1 {
			shared.Store(true)
		}
	}})
	fees := onceward.Declare[credit](p.App, "fee")
	credits := p.handle("credit", then(queueing(func(j *job) {
		j.Queue("UPDATE accounts SET balance = balance + 1 WHERE id = 1")
		j.Publish("events", j.Key, nil)
		fees.Queue(j, item{Key: j.Key})
		switch j.ID[0] % 8 {
		case 0:
			j.Queue("UPDATE accounts SET balance = -1 WHERE id = 2")
		case 1:
			j.QueueOne("UPDATE accounts SET balance = balance + 1000")
		}
	})), onceward.MaxAttempts(1))
	keys := numbered("k", 150)
	ids := credits.submitAll(keys...)
	p.start()
	var sound []string
	for i, id := range ids {
		if id[0]%8 < 2 {
			p.ends(id, onceward.Failed, 1)
		} else {
			p.completes(id)
			sound = append(sound, keys[i])
		}
	}
	w.wantEffects(sound...)
	n := len(sound)
	w.equal("balance, events and follow-ups", []int{w.balance(1), w.count("outbox"), w.count("due")}, []int{n, n, n})
	w.equal("some jobs shared a commit", shared.Load(), true)
	return credits.runs.total() - len(keys)
}

func TestOneStrayCancellationSpendsNoAttempt(t *testing.T) {
	on(t, func(w *world) {
		w.exec("CREATE SEQUENCE tries")
		p := w.open()
		credits := p.handle("credit", then(queueing(func(j *job) {
			j.Queue(`SELECT CASE WHEN nextval('tries') = 1 OR $1 THEN pg_cancel_backend(pg_backend_pid())::text || pg_sleep(20) END`, j.Key == "always")
		})), onceward.MaxAttempts(1))
		p.start()
		p.completes(credits.submit("once"))
		p.ends(credits.submit("always"), onceward.Failed, 1)
		w.wantEffects("once")
	}, onPool)
}

func TestOpposingTransfersFromTwoProcessesKeepExactBalances(t *testing.T) {
	each(t, func(w *world) {
		w.exec("UPDATE accounts SET balance = 1000000")
		var types []jobType
		var apps []*process
		const jobs = 80
		for from := 1; from <= 2; from++ {
			p := w.open()
			apps, types = append(apps, p), append(types, p.handle(fmt.Sprint("from-", from), then(queueing(func(j *job) {
				j.QueueOne("UPDATE accounts SET balance = balance - $1 WHERE id = $2", from, from)
				j.QueueOne("UPDATE accounts SET balance = balance + $1 WHERE id = $2", from, 3-from)
			}))))
		}
		keys := numbered("k", 2*jobs)
		ids := append(types[0].submitAll(keys[:jobs]...), types[1].submitAll(keys[jobs:]...)...)
		apps[0].start()
		apps[1].start()
		apps[0].completes(ids...)
		w.wantEffects(keys...)
		w.equal("balances", []int{w.balance(1), w.balance(2)}, []int{1000000 + jobs, 1000000 - jobs})
	})
}
