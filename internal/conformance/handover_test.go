package conformance_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

// With a pool of two there is one live transaction at a time, so each COMMIT travels with the next fence.
func TestAFailedCommitDoesNotTouchTheRunBehindIt(t *testing.T) {
	eachPostgres(t, func(w *world) {
		w.exec("CREATE TABLE seats (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
		p := w.open(settings{conns: 2})
		credits := p.handle("credit", p.inside(func(tx *transaction, j *job) error {
			var scans string
			if err := tx.row("SHOW enable_seqscan").Scan(&scans); err != nil {
				return err
			}
			w.equal("the planner's setting", scans, "on")
			switch kind, _, _ := strings.Cut(j.Key, "-"); kind {
			case "deferred":
				j.Queue("INSERT INTO seats VALUES (1), (1)")
			case "refused":
				j.Queue("INSERT INTO nowhere VALUES (1)")
			}
			return applyLive(tx, j)
		}), onceward.MaxAttempts(1))
		var keys, good []string
		for _, n := range numbered("", 20) {
			keys = append(keys, "deferred"+n, "good-a"+n, "refused"+n, "good-b"+n, "good-c"+n)
			good = append(good, "good-a"+n, "good-b"+n, "good-c"+n)
		}
		ids := credits.submitAll(keys...)
		p.start()
		for i, id := range ids {
			if strings.HasPrefix(keys[i], "good") {
				p.completes(id)
			} else {
				p.ends(id, onceward.Failed, 1)
			}
		}
		w.wantEffects(good...)
		w.equal("runs", credits.runs.total(), len(keys))
	})
}

func TestChainedTransactionsApplyEachMessageOnce(t *testing.T) {
	eachPostgres(t, func(w *world) {
		w.exec("CREATE TABLE cards (account bigint REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)")
		// A key's last digit says how its transaction goes wrong, if it does.
		keys := numbered("k", 300)
		var want []string
		for _, key := range keys {
			if c := key[len(key)-1]; c > '2' {
				want = append(want, key)
			}
		}
		var brokers []*memoryBroker
		var killed tally
		for range 2 {
			var p *process
			var b *memoryBroker
			p, _, b = w.consuming(settings{conns: 3}, func(ctx context.Context, j *job) error {
				return p.inside(func(tx *transaction, j *job) error {
					if err := tx.exec(insertEffect, j.Key, 1); err != nil {
						return err
					}
					switch j.Key[len(j.Key)-1] {
					case '0':
						return tx.exec("INSERT INTO cards VALUES (9)")
					case '1':
						j.Queue("UPDATE accounts SET balance = -1")
					case '2':
						_ = tx.exec("SELECT 1/0")
					case '3':
						if j.Key[len(j.Key)-2] == '0' && killed.add(j.Key) == 1 {
							j.Queue("SELECT pg_terminate_backend(pg_backend_pid())")
						}
					}
					return nil
				})(ctx, j)
			}, onceward.MaxAttempts(1))
			p.start()
			brokers = append(brokers, b)
		}
		race(2, func(i int) { brokers[i].send(keys...) })
		for _, b := range brokers {
			b.awaitAcks(len(keys))
		}
		w.awaitNoneDue()
		w.wantEffects(want...)
		w.equal("completed", w.number("SELECT count(*) FROM "+w.table("jobs")+" WHERE status = 'completed' AND attempts = 1"), len(want))
	})
}

func TestChainingDoesNotHoldBackAnotherType(t *testing.T) {
	on(t, func(w *world) {
		p, holding, asking := w.open(settings{conns: 2}), w.latch(), w.latch()
		var ended, atStart atomic.Int64
		slow := p.handle("slow", p.inside(func(*transaction, *job) error {
			holding.open()
			asking.pass()
			time.Sleep(200 * time.Millisecond)
			ended.Add(1)
			return nil
		}), onceward.Concurrency(2))
		urgent := p.handle("urgent", func(ctx context.Context, _ *job) error {
			asking.open()
			_, err := p.live(ctx)
			atStart.Store(ended.Load())
			return err
		})
		slow.submitAll(numbered("slow", 12)...)
		p.start()
		holding.await("a slow job")
		p.completes(urgent.submit("urgent"))
		if n := atStart.Load(); n > 6 {
			w.Errorf("it waited for %d slow jobs, and only 2 were ahead of it", n)
		}
	}, onPool)
}

func TestABlockedCommitDoesNotHoldUpTheRunBehindIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ lock, queued, orderKey string }{
		"queued statement": {lock: "SELECT FROM accounts FOR UPDATE", queued: "UPDATE accounts SET balance = 1"},
		"order key":        {lock: "SELECT FROM lines FOR UPDATE", orderKey: "account"},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, func(w *world) {
				// Of the two live transactions, "idle" has one until the end, and "blocked" has the other.
				p := w.open(settings{conns: 3})
				idling, opened, asking, release := w.latch(), w.latch(), w.latch(), w.latch()
				credits := p.handle("credit", func(ctx context.Context, j *job) error {
					switch j.Key {
					case "blocked":
						idling.pass()
					case "behind":
						opened.pass()
						asking.open()
					}
					return p.inside(func(tx *transaction, j *job) error {
						switch j.Key {
						case "idle":
							idling.open()
							release.pass()
						case "blocked":
							opened.open()
							if asking.pass(); c.queued != "" {
								j.Queue(c.queued)
							}
						}
						return applyLive(tx, j)
					})(ctx, j)
				}, onceward.Timeout(5*time.Minute)) // the wait for the lock outlasts the test's patience
				_, err := credits.SubmitAll(w.ctx, item{Key: "idle"}, item{Key: "blocked", OrderKey: c.orderKey}, item{Key: "behind"})
				w.must(err)
				var pid int
				holder := w.open().transaction()
				w.must(holder.row("SELECT pg_backend_pid()").Scan(&pid))
				w.must(holder.exec(c.lock))
				p.start()
				w.eventually("the commit to block", func() bool {
					return w.number("SELECT count(*) FROM pg_stat_activity WHERE $1 = ANY(pg_blocking_pids(pid))", pid) > 0
				})
				release.open()
				p.completes(credits.ID("", "idle"), credits.ID("", "behind"))
				w.must(holder.rollback())
				p.completes(credits.ID("", "blocked"))
				w.wantEffects("idle", "blocked", "behind")
			}, onPool)
		})
	}
}
