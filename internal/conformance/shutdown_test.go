package conformance_test

import (
	"context"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

func grace(d time.Duration) settings { return settings{ShutdownGrace: d} }

func TestShutdownLetsRunningJobsFinish(t *testing.T) {
	each(t, func(w *world) {
		p := w.open(grace(patience))
		release := w.latch()
		credits := p.handle("credit", then(func(ctx context.Context, _ *job) error {
			release.pass()
			return ctx.Err()
		}), onceward.Concurrency(2))
		keys := numbered("k", 6)
		ids := credits.submitAll(keys...)
		p.start()
		w.eventually("the handlers", func() bool { return credits.runs.total() == 2 })
		p.interrupt()
		release.open()
		p.stop()
		w.equal("effects, runs, claims and processes",
			[]int{w.number("SELECT count(*) FROM effects"), credits.runs.total(), w.claims(), w.count("processes")}, []int{2, 2, 0, 0})

		p.start()
		p.completes(ids...)
		w.wantEffects(keys...)
		w.equal("runs", credits.runs.total(), len(keys))
	})
}

func (w *world) claims() int {
	return w.number("SELECT count(*) FROM " + w.table("due") + " WHERE owner <> 0 OR crashes <> 0")
}

func TestAJobThatAsksForItsTransactionDuringShutdownLosesNothing(t *testing.T) {
	each(t, func(w *world) {
		p := w.open(grace(patience))
		release := w.latch()
		credits := p.handle("credit", then(func(ctx context.Context, _ *job) error {
			release.pass()
			_, err := p.live(ctx)
			return err
		}))
		keys := numbered("k", 6)
		ids := credits.submitAll(keys...)
		p.start()
		w.eventually("the handlers", func() bool { return credits.runs.total() == len(keys) })
		p.interrupt()
		release.open()
		p.stop()
		p.start()
		p.completes(ids...)
		w.wantEffects(keys...)
	})
}

func TestShutdownPastItsGraceSpendsNoAttempt(t *testing.T) {
	each(t, func(w *world) {
		var p *process
		release, loaded := w.latch(), w.latch()
		var ready tally
		p, credits, broker := w.consuming(grace(50*time.Millisecond), then(func(ctx context.Context, j *job) (err error) {
			if j.Key == "live" {
				loaded.pass() // on SQLite it would keep the others from being claimed
				_, err = p.live(ctx)
			}
			if ready.add(j.Key); j.Key == "obedient" {
				<-ctx.Done()
				return ctx.Err()
			}
			release.pass()
			return err
		}), onceward.MaxAttempts(1))
		ids := credits.submitAll("obedient", "deaf", "live")
		broker.send("message")
		p.start()
		w.eventually("the handlers", func() bool { return ready.total() == 3 })
		loaded.open()
		w.eventually("the transaction", func() bool { return ready.total() == 4 })
		p.stop()
		release.open()
		w.equal("acknowledged and abandoned", []int64{broker.acked.Load(), broker.abandoned.Load()}, []int64{0, 1})
		w.equal("claims", w.claims(), 0)

		next := w.open()
		next.handle("credit", signed("next", nil))
		next.start()
		next.completes(ids...)
		w.wantEffects("obedient by next", "deaf by next", "live by next")
	})
}

func TestShutdownEndsWithTheDatabaseAway(t *testing.T) {
	eachPostgres(t, func(w *world) {
		s := grace(50 * time.Millisecond)
		s.via = w.proxy()
		p, heir := w.open(s), w.open(settings{Rig: quick})
		release := w.latch()
		credits := p.handle("credit", signed("lost", release))
		heir.handle("credit", signed("heir", nil))
		id := credits.submit("a")
		p.start()
		w.eventually("the handler", func() bool { return credits.runs.total() == 1 })
		s.via.Blackhole()
		release.open()
		p.stop()
		s.via.Close()
		heir.start()
		heir.completes(id)
		w.wantEffects("a by heir")
	})
}

func TestRunReportsMistakesAtOnce(t *testing.T) {
	on(t, func(w *world) {
		for want, define := range map[string]func(*process){
			"defined twice":  func(p *process) { p.handle("a", apply); p.handle("a", apply) },
			"cannot name":    func(p *process) { p.handle("a b", apply) },
			"negative":       func(p *process) { p.handle("a", apply, onceward.Timeout(-1)) },
			"not defined":    func(p *process) { p.handle("a", apply, onceward.OnFailure("b")) },
			"form a loop":    func(p *process) { p.handle("a", apply, onceward.OnFailure("a")) },
			"pointer":        func(p *process) { p.handle("a", apply, onceward.Compare("amount")) },
			"needs a broker": func(p *process) { p.handle("a", apply).Consume(onceward.Source{Queue: payments}) },
			"running already": func(p *process) {
				credits := p.handle("a", apply)
				p.start()
				p.completes(credits.submit("a"))
			},
		} {
			p := w.open()
			define(p)
			w.mentions(p.Run(w.ctx), want)
		}
	}, onSQLite)
}
