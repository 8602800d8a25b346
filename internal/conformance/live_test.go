package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

// inside is a handler that works on the job's transaction.
func (p *process) inside(f func(*transaction, *job) error) handler {
	return func(ctx context.Context, j *job) error {
		tx, err := p.live(ctx)
		if err != nil {
			return err
		}
		return f(tx, j)
	}
}

func applyLive(tx *transaction, j *job) error { return tx.exec(insertEffect, j.Key, j.Payload.Amount) }

func TestTheLiveTransactionSeesQueuedWrites(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		const step = "UPDATE accounts SET balance = balance * 10 + $1 WHERE id = 1"
		p.play(map[string]scenario{"a": {handler: func(ctx context.Context, j *job) error {
			j.Queue(step, 1)
			tx, err := p.live(ctx)
			if err != nil {
				return err
			}
			err = tx.exec(step, 2)
			j.Queue(step, 3)
			again, catchUp := p.live(ctx)
			w.equal("the same transaction", again.native == tx.native, true)
			var inside, outside int
			const read = "SELECT balance FROM accounts WHERE id = 1"
			err = errors.Join(err, catchUp, tx.row(read).Scan(&inside), p.read(ctx, read).Scan(&outside))
			j.SetResult([]int{inside, outside})
			j.QueueOne(step, 4)
			return err
		}}})
		w.equal("result", string(p.list(onceward.Filter{})[0].Result), "[123,0]")
		w.equal("balance", w.balance(1), 1234)
		if _, err := p.live(w.ctx); err == nil {
			w.Error("a context with no job got a transaction")
		}
	})
}

func TestAHandlerCannotEndItsTransaction(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		// Each handler hides the refusal and writes on.
		swallow := func(f func(*transaction) error) handler {
			return p.inside(func(tx *transaction, j *job) error {
				if f(tx) == nil {
					w.Errorf("%s was not refused", j.Key)
				}
				_ = applyLive(tx, j)
				return nil
			})
		}
		scenarios := map[string]scenario{
			"method Commit":   {swallow(func(tx *transaction) error { return tx.commit() }), "cannot call Commit"},
			"method Rollback": {swallow(func(tx *transaction) error { return tx.rollback() }), "cannot call Rollback"},
			"as a query":      {swallow(func(tx *transaction) error { return tx.row("COMMIT").Scan() }), "not allowed"},
		}
		for i, query := range append(transactionControl, w.pick("PRAGMA synchronous = off", "SET search_path = public")) {
			scenarios[fmt.Sprint("SQL ", i)] = scenario{swallow(func(tx *transaction) error { return tx.exec(query) }), "not allowed"}
		}
		if w.backend == onPool {
			scenarios["batch"] = scenario{swallow(func(tx *transaction) error {
				batch := &pgx.Batch{}
				batch.Queue("SELECT 1")
				batch.Queue("COMMIT")
				return tx.native.(pgx.Tx).SendBatch(w.ctx, batch).Close()
			}), "not allowed"}
		}
		p.play(scenarios)
	})
}

func TestWaysToLeaveALiveTransaction(t *testing.T) {
	each(t, func(w *world) {
		w.exec("CREATE TABLE cards (account bigint REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)")
		w.exec(w.pick(trap, "SELECT"))
		p := w.open(settings{conns: 2})
		const refused = "UPDATE accounts SET balance = -1"
		scenarios := map[string]scenario{
			"error": {p.inside(func(tx *transaction, j *job) error { return errors.Join(applyLive(tx, j), errDeclined) }), "declined"},
			"panic": {p.inside(func(*transaction, *job) error { panic("oops") }), "oops"},
			"count": {p.inside(func(_ *transaction, j *job) error { j.QueueOne("DELETE FROM cards"); return nil }), "affected 0"},
			"deferred constraint": {p.inside(func(tx *transaction, _ *job) error {
				return tx.exec("INSERT INTO cards VALUES (3)")
			}), "foreign key"},
			"rows left open": {p.inside(func(tx *transaction, _ *job) error {
				rows, err := tx.query("SELECT id FROM accounts")
				if err == nil && !rows.Next() {
					err = errors.New("no rows")
				}
				return err
			}), ""},
			"row never scanned": {p.inside(func(tx *transaction, _ *job) error { tx.row("SELECT id FROM accounts"); return nil }), ""},
			"savepoint": {p.inside(func(tx *transaction, j *job) error {
				err := errors.Join(tx.exec("SAVEPOINT mine"), applyLive(tx, j))
				w.mentions(tx.exec(refused), "check constraint")
				return errors.Join(err, tx.exec("ROLLBACK TO mine"), tx.exec("RELEASE mine"))
			}), ""},
			"swallowed error": {p.inside(func(tx *transaction, j *job) error {
				_ = tx.exec(w.pick(springTrap, refused))
				if applyLive(tx, j) == nil {
					w.Error("a statement ran after the transaction had died")
				}
				return nil
			}), w.pick("rolled back", "aborted")},
			"swallowed queued error": {func(ctx context.Context, j *job) error {
				j.Queue(refused)
				_, _ = p.live(ctx)
				return nil
			}, "check constraint"},
		}
		if w.backend == onPool {
			scenarios["nested"] = scenario{p.inside(func(tx *transaction, _ *job) error {
				w.wantError(pgx.BeginFunc(w.ctx, tx.native.(pgx.Tx), func(inner pgx.Tx) error {
					_, err := inner.Exec(w.ctx, insertEffect, "undone", 1)
					return errors.Join(err, errDeclined)
				}), errDeclined)
				return pgx.BeginFunc(w.ctx, tx.native.(pgx.Tx), func(pgx.Tx) error { return nil })
			}), ""}
		}
		p.play(scenarios)
	})
}

// A message's row says completed from the fence on, so its loss must not go unnoticed.
func TestAMessageWhoseTransactionDiedIsNotCompleted(t *testing.T) {
	each(t, func(w *world) {
		w.exec(w.pick(trap, "SELECT"))
		var p *process
		p, credits, broker := w.consuming(settings{}, then(func(ctx context.Context, _ *job) error {
			tx, err := p.live(ctx)
			if err == nil {
				_ = tx.exec(w.pick(springTrap, "SELECT 1/0"))
			}
			return err
		}), onceward.MaxAttempts(1))
		p.start()
		broker.send("a")
		broker.awaitAcks(1)
		w.mentions(p.ends(credits.ID("", "a"), onceward.Failed, 1).Error, w.pick("rolled back", "transaction"))
		w.wantEffects()
	})
}

func TestATransactionIsUselessAfterItsHandlerReturns(t *testing.T) {
	each(t, func(w *world) {
		p := w.open(settings{conns: 1})
		leaked := make(chan *transaction, 1)
		p.play(map[string]scenario{
			"1": {handler: func(ctx context.Context, _ *job) error {
				tx, err := p.live(context.WithoutCancel(ctx))
				leaked <- tx
				return err
			}},
			"2": {handler: p.inside(func(*transaction, *job) error {
				if old := <-leaked; old.exec(insertEffect, "late", 1) == nil || old.rollback() == nil || old.commit() == nil {
					w.Error("a finished job's transaction could still be used")
				}
				return nil
			})},
		})
	})
}

func TestATimeoutTakesTheTransactionBack(t *testing.T) {
	each(t, func(w *world) {
		p := w.open(settings{conns: 2})
		release, returned := w.latch(), w.latch()
		credits := p.handle("credit", func(ctx context.Context, j *job) error {
			return p.inside(func(tx *transaction, j *job) error {
				err := errors.Join(tx.exec(insertEffect, fmt.Sprint("attempt ", j.Attempt), 1), tx.exec("UPDATE accounts SET balance = balance + 1"))
				if j.Attempt == 1 {
					defer returned.open()
					if release.pass(); applyLive(tx, j) == nil {
						w.Error("a revoked run could still write")
					}
				}
				return err
			})(context.WithoutCancel(ctx), j)
		}, onceward.Timeout(ample))
		p.start()
		w.mentions(p.ends(credits.submit("a"), onceward.Completed, 2).Failures, "timed out")
		release.open()
		returned.await("the first handler")
		w.wantEffects("attempt 2")
		w.equal("balance", w.balance(1), 1)
	})
}

func TestATimeoutEndsALiveStatement(t *testing.T) {
	each(t, func(w *world) {
		p := w.open(settings{conns: 2})
		endless := w.pick("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n", "SELECT pg_sleep(600)")
		stuck := p.handle("stuck", then(p.inside(func(tx *transaction, _ *job) error { return tx.exec(endless) })),
			onceward.Timeout(500*time.Millisecond), onceward.MaxAttempts(1))
		credits := p.handle("credit", p.inside(applyLive))
		p.start()
		p.ends(stuck.submit("stuck"), onceward.Failed, 1)
		p.completes(credits.submit("a"))
		w.wantEffects("a")
	})
}

// pgx closes a connection whose query is cancelled. That is the handler's doing, and no crash.
func TestAHandlersOwnDeadlineSpendsAnAttempt(t *testing.T) {
	eachPostgres(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", then(func(ctx context.Context, _ *job) error {
			if _, err := p.live(ctx); err != nil {
				return err
			}
			brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			tx, err := p.live(brief)
			if err != nil {
				return err
			}
			return tx.exec("SELECT pg_sleep($1)", ample.Seconds())
		}), onceward.MaxAttempts(1))
		p.start()
		p.ends(credits.submit("a"), onceward.Failed, 1)
		w.equal("runs", credits.runs.total(), 1)
	})
}

func TestSixteenLiveHandlersShareAPoolOfTwo(t *testing.T) {
	each(t, func(w *world) {
		p := w.open(settings{conns: 2})
		credits := p.handle("credit", then(func(ctx context.Context, j *job) error {
			return p.inside(func(tx *transaction, _ *job) error {
				var balance, beside int
				return errors.Join(tx.row("SELECT balance FROM accounts WHERE id = 1"+w.pick("", " FOR UPDATE")).Scan(&balance),
					p.read(ctx, "SELECT count(*) FROM accounts").Scan(&beside),
					tx.exec("UPDATE accounts SET balance = $1 WHERE id = 1", balance+1))
			})(ctx, j)
		}))
		keys := numbered("k", 16)
		ids := credits.submitAll(keys...)
		p.start()
		p.completes(ids...)
		w.wantEffects(keys...)
		w.equal("balance", w.balance(1), 16)
	})
}

func TestWaitingForATransactionSpendsNoAttempt(t *testing.T) {
	each(t, func(w *world) {
		const timeout = time.Second
		var p *process
		holding, asking := w.latch(), w.latch()
		// The waiter is a message, which needs no claim and so can start while SQLite's writer is held.
		p, waiters, broker := w.consuming(settings{conns: 2}, then(func(ctx context.Context, j *job) (err error) {
			if j.Key == "waiter" {
				asking.open()
				_, err = p.live(ctx)
			}
			return err
		}), onceward.Timeout(timeout))
		holders := p.handle("holder", func(ctx context.Context, j *job) error {
			err := p.inside(applyLive)(ctx, j)
			holding.open()
			asking.pass()
			time.Sleep(timeout * 3 / 2)
			return err
		})
		p.start()
		broker.send("first") // consuming starts only after a heartbeat, which also needs the writer
		broker.awaitAcks(1)
		holder := holders.submit("holder")
		holding.await("the transaction")
		broker.send("waiter")
		broker.awaitAcks(2)
		p.completes(holder, waiters.ID("", "waiter"))
		w.wantEffects("first", "holder", "waiter")
	})
}

func TestTwoRunsOfOneMessageHaveOneEffect(t *testing.T) {
	each(t, func(w *world) {
		// Each key says how its two runs write: q for queued and l for live.
		keys := []string{"qq", "ql", "lq", "ll"}
		both := map[string]*latch{}
		for _, key := range keys {
			both[key] = w.latch()
		}
		var runs tally
		var brokers []*memoryBroker
		var last *process
		for i := range 2 {
			var p *process
			p, _, broker := w.consuming(settings{}, func(ctx context.Context, j *job) error {
				if runs.add(j.Key) == 2 {
					both[j.Key].open()
				}
				if both[j.Key].pass(); j.Key[i] == 'l' {
					return p.inside(applyLive)(ctx, j)
				}
				return apply(ctx, j)
			})
			p.start()
			brokers, last = append(brokers, broker), p
		}
		for i, key := range keys {
			brokers[0].send(key)
			brokers[1].send(key)
			brokers[0].awaitAcks(i + 1)
			brokers[1].awaitAcks(i + 1)
			w.equal("duplicates of "+key, last.ends(engine.JobID("", "credit", key), onceward.Completed, 1).Duplicates, 1)
		}
		w.wantEffects(keys...)
	})
}

func TestLiveDeadlocksSpendNoAttempt(t *testing.T) {
	on(t, func(w *world) {
		p := w.open()
		var locked tally
		both, won := w.latch(), w.latch()
		credits := p.handle("credit", then(p.inside(func(tx *transaction, j *job) error {
			const raise = "UPDATE accounts SET balance = balance + 1 WHERE id = $1"
			if locked.of("") == 2 {
				won.pass() // or the loser could take its row back, and deadlock again
			}
			if err := tx.exec(raise, j.Payload.Amount); err != nil {
				return err
			}
			if locked.add("") == 2 {
				both.open()
			}
			both.pass()
			err := tx.exec(raise, 3-j.Payload.Amount)
			if err == nil {
				won.open()
			}
			return err
		})))
		receipts, err := credits.SubmitAll(w.ctx, item{Key: "a", Payload: credit{1}}, item{Key: "b", Payload: credit{2}})
		w.must(err)
		p.start()
		p.completes(receipts[0].ID, receipts[1].ID)
		w.wantEffects("a", "b")
		w.equal("balances and runs", []int{w.balance(1), w.balance(2), credits.runs.total()}, []int{2, 2, 3})
	}, onDB)
}
