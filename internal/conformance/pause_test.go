package conformance_test

import (
	"context"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

func TestAPauseHoldsAcrossProcessesAndRestarts(t *testing.T) {
	eachTransport(t, func(w *world, s settings) {
		operator := w.open()
		w.must(operator.Pause(w.ctx, "credit"))
		w.must(operator.Pause(w.ctx, "credit"))
		var ids []onceward.ID
		var worker, consumer *process
		for _, round := range []string{"a", "b"} {
			if worker != nil {
				worker.stop()
				consumer.stop()
			}
			worker = w.open(s)
			credits, debits := worker.handle("credit", apply), worker.handle("debit", apply)
			var consumed jobType
			var b *memoryBroker
			consumer, consumed, b = w.consuming(settings{}, apply)
			worker.start()
			consumer.start()

			b.send(round + "-sent")
			ids = append(ids, credits.ID("", round+"-sent"))
			ids = append(ids, credits.submitItems(
				item{Key: round + "-plain"}, item{Key: round + "-urgent", Priority: 2, Tenant: "acme"}, item{Key: round + "-ordered", OrderKey: "k"})...)
			b.awaitAcks(1)
			worker.awaitLooks(debits)
			w.equal("runs", credits.runs.total()+consumed.runs.total(), 0)
		}
		w.equal("counts", operator.statsOf(onceward.AllTenants, "credit"), onceward.TypeStats{Type: "credit", Pending: 8, Paused: true})
		w.must(operator.Resume(w.ctx, "credit"))
		operator.completes(ids...)
		w.equal("paused", operator.statsOf("", "credit").Paused, false)
		w.wantError(operator.Pause(w.ctx, "no such*name"), onceward.ErrInvalid)
	})
}

func TestAPauseReturnsWhatHasNotStarted(t *testing.T) {
	eachDialect(t, func(w *world) {
		started, release := w.latch(), w.latch()
		p, credits, b := w.consuming(settings{}, then(func(context.Context, *job) error {
			started.open()
			release.pass()
			return nil
		}), onceward.Concurrency(1))
		debits := p.handle("debit", apply)
		ids := credits.submitAll("running", "claimed")
		p.start()
		started.await("the first run")
		b.send("sent")
		w.must(p.Pause(w.ctx, "credit"))
		b.awaitAcks(1)
		w.eventually("the claim to be given back", func() bool { return !p.get(ids[1]).Running })
		release.open()
		p.completes(ids[0])
		p.awaitLooks(debits)
		w.equal("runs", credits.runs.total(), 1)

		w.must(p.Resume(w.ctx, "credit"))
		p.completes(ids[1], credits.ID("", "sent"))
		w.wantExactStats(p)
	})
}

func TestAPauseDoesNotExpireAJobThatNeverRan(t *testing.T) {
	eachDialect(t, func(w *world) {
		p, started, release := w.open(), w.latch(), w.latch()
		credits := p.handle("credit", func(context.Context, *job) error { started.open(); release.pass(); return nil },
			onceward.Concurrency(1), onceward.RetryFor(time.Hour))
		ids := credits.submitAll("running", "claimed")
		p.start()
		started.await("the first run")
		w.must(p.Pause(w.ctx, "credit"))
		w.eventually("the claim to be given back", func() bool { return !p.get(ids[1]).Running })
		release.open()
		p.completes(ids[0])
		w.backdate("due", 2*time.Hour, "since")
		w.must(p.Resume(w.ctx, "credit"))
		p.completes(ids[1])
	})
}

func TestPauseDoesNotWaitForAnotherProcesssSetup(t *testing.T) {
	on(t, func(w *world) {
		p := w.open()
		holder, err := w.db.BeginTx(w.ctx, nil)
		w.must(err)
		_, err = holder.Exec("LOCK accounts")
		w.must(err)
		setup, started := "SELECT FROM "+w.table("accounts"), make(chan error)
		go func() {
			_, err := w.tryOpen(settings{Setup: []string{setup}})
			started <- err
		}()
		w.eventually("the setup", func() bool { return w.number("SELECT count(*) FROM pg_stat_activity WHERE query = $1", setup) > 0 })
		w.wantError(p.Pause(w.ctx, "credit"), nil)
		w.must(holder.Rollback())
		w.must(<-started)
	}, onPool)
}
