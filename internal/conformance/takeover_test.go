package conformance_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

const beat = 50 * time.Millisecond

var (
	// A process that beats once an hour is dead to one that beats quickly.
	quick  = engine.Rig{Beat: beat}
	silent = engine.Rig{Beat: time.Hour}
)

// signed is a handler whose effect names the process that ran it, once its latch opens.
func signed(name string, release *latch) handler {
	return func(_ context.Context, j *job) error {
		j.Queue(insertEffect, j.Key+" by "+name, 1)
		if release != nil {
			release.pass()
		}
		return nil
	}
}

// awaitBeats waits until the liveliest process has beaten n more times.
func (w *world) awaitBeats(n int) {
	w.Helper()
	beats := func() int { return w.number("SELECT coalesce(max(beats), 0) FROM " + w.table("processes")) }
	goal := beats() + n
	w.eventually("heartbeats", func() bool { return beats() >= goal })
}

func TestASilentProcessLosesItsJobs(t *testing.T) {
	each(t, func(w *world) {
		frozen, heir := w.open(settings{Rig: silent, ShutdownGrace: patience}), w.open(settings{Rig: quick})
		thaw, finish := w.latch(), w.latch()
		first, second := frozen.handle("credit", signed("frozen", thaw)), heir.handle("credit", signed("heir", finish))
		id := first.submit("a")
		frozen.start()
		w.eventually("the first run", func() bool { return first.runs.total() == 1 })
		// A process that is stopping still commits what it has, but cannot claim the job back.
		frozen.interrupt()
		heir.start()
		w.eventually("the takeover", func() bool { return second.runs.total() == 1 })
		thaw.open()
		frozen.stop()
		w.wantEffects()
		finish.open()
		heir.completes(id)
		w.wantEffects("a by heir")
	})
}

func TestAProcessThatIsCutOffLosesItsJobs(t *testing.T) {
	eachPostgres(t, func(w *world) {
		proxy := w.proxy()
		lost, heir := w.open(settings{via: proxy, Rig: quick}), w.open(settings{Rig: quick})
		release := w.latch()
		first := lost.handle("credit", signed("lost", release))
		heir.handle("credit", signed("heir", nil))
		ids := first.submitAll("a", "b")
		lost.start()
		w.eventually("the first runs", func() bool { return first.runs.total() == 2 })
		proxy.Refuse()
		proxy.Cut()
		release.open()
		heir.start()
		heir.completes(ids...)
		heir.stop()

		proxy.Restore()
		lost.completes(first.submit("c"))
		lost.stop()
		w.wantEffects("a by heir", "b by heir", "c by lost")
	})
}

func TestAJobThatCompletesDuringItsTakeoverStaysCompleted(t *testing.T) {
	eachPostgres(t, func(w *world) {
		held, release := w.latch(), w.latch()
		slow := w.open(settings{Beat: time.Hour, Probe: func(at engine.Point, jobs []engine.Sighting) {
			if at == engine.BeforeCommit && jobs[0].Status == onceward.Completed {
				held.open()
				release.pass()
			}
		}})
		heir := w.open(settings{Rig: quick})
		id := slow.handle("credit", signed("slow", nil)).submit("a")
		second := heir.handle("credit", signed("heir", nil))
		slow.start()
		held.await("the commit")
		heir.start()
		w.eventually("the takeover", func() bool { return strings.Contains(heir.log.String(), "taking over") })
		release.open()
		heir.completes(id)
		w.awaitBeats(3)
		heir.completes(id)
		w.wantEffects("a by slow")
		w.equal("due rows and second runs", []int{w.count("due"), second.runs.total()}, []int{0, 0})
	})
}

func TestAnOutageConvictsNobody(t *testing.T) {
	each(t, func(w *world) {
		const beat = ample / 10 // a process that only stalls must not be taken for dead
		s := settings{Beat: beat}
		if w.postgres() {
			s.via = w.proxy()
		}
		busy, watcher := w.open(s), w.open(s)
		release := w.latch()
		first, second := busy.handle("credit", signed("busy", release)), watcher.handle("credit", signed("watcher", nil))
		id := first.submit("a")
		busy.start()
		w.eventually("the run", func() bool { return first.runs.total() == 1 })
		watcher.start()
		w.awaitBeats(3)

		const outage = 12 * beat
		if w.postgres() {
			s.via.Refuse()
			s.via.Cut()
			time.Sleep(outage)
			s.via.Restore()
		} else {
			writer := w.open().transaction()
			time.Sleep(outage)
			w.must(writer.rollback())
		}
		w.awaitBeats(5)
		release.open()
		busy.completes(id)
		w.wantEffects("a by busy")
		w.equal("runs", first.runs.total()+second.runs.total(), 1)
	})
}

func TestAJobThatKeepsKillingItsLiveConnectionFailsAlone(t *testing.T) {
	on(t, func(w *world) {
		p := w.open()
		killers := p.handle("killer", then(p.inside(func(tx *transaction, _ *job) error {
			return tx.exec("SELECT pg_terminate_backend(pg_backend_pid())")
		})))
		credits := p.handle("credit", apply)
		p.start()
		id := killers.submit("killer")
		w.eventually("a lone run", func() bool { return killers.runs.total() >= 3 })
		p.completes(credits.submit("a"))
		w.mentions(p.ends(id, onceward.Failed, 0).Error, "ran alone")
		w.wantEffects("a")
	}, onPool)
}
