package conformance_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

func TestTheMostUrgentJobsStartFirst(t *testing.T) {
	for name, limit := range map[string]onceward.Option{"concurrency": onceward.Concurrency(1), "max_running": onceward.MaxRunning(1)} {
		t.Run(name, func(t *testing.T) {
			eachTransport(t, func(w *world, s settings) {
				p, order := w.open(s), newRunOrder()
				var all []item
				for i := range 15 {
					all = append(all, item{Key: fmt.Sprint("x-", i%5, "-", i), Priority: i%5 - 2})
				}
				p.handle("credit", order.watch(w, apply), limit).submitItems(all...)
				p.start()
				w.awaitNoneDue()
				var ranks []byte
				for _, key := range order.of("x") {
					ranks = append(ranks, key[2])
				}
				w.equal("the ranks of the runs", string(ranks), "444333222111000")
			})
		})
	}
}

// A dispatcher locks the rows that it announces, and a claim skips locked rows.
func TestALesserJobDoesNotPassAnOrdinaryOneWhoseRowIsLocked(t *testing.T) {
	eachPostgres(t, func(w *world) {
		p, order := w.open(), newRunOrder()
		credits := p.handle("credit", order.watch(w, apply), onceward.Concurrency(1))
		credits.submitItems(item{Key: "x-lesser", Priority: -1}, item{Key: "x-locked"}, item{Key: "x-free"})
		w.backdate("due", time.Minute, "run_at")
		tx, err := w.db.BeginTx(w.ctx, nil)
		w.must(err)
		defer func() { _ = tx.Rollback() }()
		_, err = tx.Exec("SELECT FROM " + w.table("due") + " WHERE priority = 0 ORDER BY run_at LIMIT 1 FOR UPDATE")
		w.must(err)
		p.start()
		p.completes(credits.ID("", "x-free"))
		// Another process submits these, so each completes only after a further look at the database.
		elsewhere := w.open().handle("credit", apply)
		for _, key := range numbered("urgent", 3) {
			p.completes(elsewhere.submitItems(item{Key: key, Priority: 1})...)
		}
		w.must(tx.Rollback())
		w.awaitNoneDue()
		w.equal("the runs", strings.Join(order.of("x"), " "), "x-free x-locked x-lesser")
	})
}

func TestAnUrgentJobOvertakesABacklog(t *testing.T) {
	eachTransport(t, func(w *world, s settings) {
		p, order, started, release := w.open(s), newRunOrder(), w.latch(), w.latch()
		credits := p.handle("credit", order.watch(w, func(context.Context, *job) error {
			started.open()
			release.pass()
			return nil
		}), onceward.Concurrency(1))
		p.start()
		credits.submitAll(numbered("x", 25)...)
		started.await("the first run")
		urgent := credits.submitItems(item{Key: "x-urgent", Priority: 1}, item{Key: "later", Priority: 2, RunAt: time.Now().Add(time.Hour)})
		w.eventually("the urgent job to be claimed", func() bool { return p.get(urgent[0]).Running })
		// The next claim shows that this one's job has been queued.
		next := credits.submitItems(item{Key: "x-next", Priority: 1})[0]
		w.eventually("the next to be claimed", func() bool { return p.get(next).Running })
		release.open()
		w.eventually("the backlog", func() bool { return w.count("due") == 1 })
		w.equal("the urgent job's turn", slices.Index(order.of("x"), "x-urgent"), 1)
	})
}

func TestAnUrgentJobGoesFirstAfterAPause(t *testing.T) {
	eachDialect(t, func(w *world) {
		p, order := w.open(), newRunOrder()
		p.handle("credit", order.watch(w, apply), onceward.MaxRunning(1))
		debits, elsewhere := p.handle("debit", apply), w.open().handle("credit", apply)
		w.must(p.Pause(w.ctx, "credit"))
		elsewhere.submitItems(item{Key: "x-urgent", Priority: 2})
		w.backdate("due", time.Minute, "run_at")
		p.start()
		p.awaitLooks(debits)
		elsewhere.submit("x-ordinary")
		w.must(p.Resume(w.ctx, "credit"))
		w.awaitNoneDue()
		w.equal("the runs", strings.Join(order.of("x"), " "), "x-urgent x-ordinary")
	})
}

func TestJobsThatMadeRoomForUrgentOnesStillGoBeforeLesserOnes(t *testing.T) {
	eachDialect(t, func(w *world) {
		p, order, started, release := w.open(), newRunOrder(), w.latch(), w.latch()
		credits := p.handle("credit", order.watch(w, queueing(func(*job) {
			started.open()
			release.pass()
		})), onceward.Concurrency(1))
		submit := func(priority, n int) {
			var all []item
			for _, key := range numbered(fmt.Sprint("x-", priority), n) {
				all = append(all, item{Key: key, Priority: priority})
			}
			credits.submitItems(all...)
		}
		submit(1, 17)
		w.backdate("due", time.Minute, "run_at")
		p.start()
		started.await("the first run")
		submit(2, 16)
		w.eventually("the jobs to be given back", func() bool { return w.count("due WHERE owner = 0 AND priority = 1") == 16 })
		submit(0, 20)
		release.open()
		w.awaitNoneDue()
		var ranks []byte
		for _, key := range order.of("x") {
			ranks = append(ranks, key[2])
		}
		w.equal("the ranks of the runs", string(slices.Compact(ranks)), "1210")
	})
}

func TestMessagesGoBeforeLesserJobs(t *testing.T) {
	eachDialect(t, func(w *world) {
		order, started, release := newRunOrder(), w.latch(), w.latch()
		p, credits, b := w.consuming(settings{}, order.watch(w, func(context.Context, *job) error {
			started.open()
			release.pass()
			return nil
		}), onceward.Concurrency(1))
		credits.submitItems(item{Key: "x-running", Priority: -1}, item{Key: "x-lesser", Priority: -1})
		p.start()
		started.await("the first run")
		b.send("x-1", "x-2", "x-3")
		// Messages are admitted in order, so two that need no run show that those three are queued.
		for acks := range 2 {
			b.send("x-running")
			b.awaitAcks(acks + 1)
		}
		release.open()
		b.awaitAcks(5)
		w.awaitNoneDue()
		w.equal("the runs", strings.Join(order.of("x"), " "), "x-running x-1 x-2 x-3 x-lesser")
	})
}

func TestPriorityOutlastsAFailureAndComesFromASource(t *testing.T) {
	eachDialect(t, func(w *world) {
		b := w.broker()
		p := w.open(settings{Broker: b})
		credits := p.handle("credit", func(context.Context, *job) error { return onceward.RetryAfter(errDeclined, time.Hour) })
		credits.Consume(onceward.Source{Queue: payments, Priority: -1})
		p.start()
		b.send("sent")
		b.awaitAcks(1)
		p.awaitRetrying(credits.ID("", "sent"))
		w.equal("the record's priority", p.get(credits.ID("", "sent")).Priority, -1)
		w.equal("the retry's priority", w.number("SELECT priority FROM "+w.table("due")), -1)
		for _, priority := range []int{-3, 3} {
			_, err := credits.SubmitAll(w.ctx, item{Key: "k", Priority: priority})
			w.wantError(err, onceward.ErrInvalid)
		}
	})
}
