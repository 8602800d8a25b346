package conformance_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

func TestAStoredJobRunsAmidEndlessMessages(t *testing.T) {
	eachDialect(t, func(w *world) {
		var b *memoryBroker
		p, credits, b := w.consuming(settings{}, func(ctx context.Context, j *job) error {
			if j.Key == "stored" {
				return apply(ctx, j)
			}
			// Each message leaves another, and is slow enough that the backlog waits for the handlers.
			b.send(rand.Text())
			time.Sleep(10 * time.Millisecond)
			return nil
		}, onceward.Concurrency(4))
		b.send(numbered("backlog", 300)...)
		p.start()
		w.eventually("the messages to flow", func() bool { return b.acked.Load() >= 20 })
		p.completes(credits.submit("stored"))
		w.wantEffects("stored")
	})
}

// besideALongJob starts a process whose one "long" job runs until the latch opens.
func (w *world) besideALongJob(options ...onceward.Option) (p *process, long, credits jobType, release *latch) {
	p, release = w.open(settings{Rig: quick}), w.latch()
	long = p.handle("long", then(queueing(func(*job) { release.pass() })), append(options, onceward.Timeout(time.Hour))...)
	credits = p.handle("credit", apply)
	long.submit("long")
	p.start()
	w.eventually("the long job", func() bool { return long.runs.total() == 1 })
	return p, long, credits, release
}

// submitSuspect stores a job as two crashes would leave it. It borrows the time of a job that is due.
func (t jobType) submitSuspect(key string) onceward.ID {
	t.w.Helper()
	id := t.submitItems(item{Key: key, RunAt: time.Now().Add(time.Hour)})[0]
	t.w.exec(fmt.Sprintf(`UPDATE %[1]s SET owner = -1, crashes = 2, run_at = (SELECT min(run_at) FROM %[1]s)
		WHERE run_at = (SELECT max(run_at) FROM %[1]s)`, t.w.table("due")))
	return id
}

func TestASuspectDoesNotWaitOutALongJob(t *testing.T) {
	eachDialect(t, func(w *world) {
		p, long, credits, release := w.besideALongJob()
		suspect := credits.submitSuspect("suspect")
		w.awaitBeats(4)
		p.completes(credits.submit("ordinary"), suspect)
		w.wantEffects("ordinary", "suspect")
		release.open()
		p.completes(long.ID("", "long"))
	})
}

func TestASuspectUnderALimitDoesNotStopOtherTypes(t *testing.T) {
	eachDialect(t, func(w *world) {
		p, long, credits, release := w.besideALongJob(onceward.MaxRunning(1))
		long.submitSuspect("suspect")
		w.awaitBeats(4)
		keys := numbered("ordinary", 10)
		for _, key := range keys {
			p.completes(credits.submit(key))
		}
		w.wantEffects(keys...)
		w.equal("runs of the suspect", long.runs.of("suspect"), 0)
		w.equal("suspects", w.number("SELECT count(*) FROM "+w.table("due")+" WHERE owner = -1"), 1)
		release.open()
		p.completes(long.ID("", "long"))
	})
}

func TestABusyKeysEventsArePublishedOnceInOrder(t *testing.T) {
	on(t, func(w *world) {
		b := w.broker()
		p, writer := w.open(settings{Broker: b}), w.open()
		p.start()
		// The writer goes on until events have left, so they cannot be waiting for it to stop.
		var sent []string
		for len(b.firstArrivals("a")) < 6 {
			id := fmt.Sprint("a-", len(sent))
			tx := writer.publishInLine(id)
			time.Sleep(100 * time.Millisecond)
			w.must(tx.commit())
			sent = append(sent, id)
		}
		w.eventually("an empty outbox", func() bool { return w.count("outbox") == 0 })
		var arrived []string
		for _, ev := range b.published("events") {
			arrived = append(arrived, ev.MessageID)
		}
		w.equal("arrivals", arrived, sent)
	}, onPool)
}

func TestASuspectGetsTheNextStartOfARate(t *testing.T) {
	eachDialect(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", apply, onceward.Rate(1, time.Hour))
		credits.submit("ordinary")
		credits.submitSuspect("suspect")
		p.start()
		w.eventually("the one start", func() bool { return w.count("due") == 1 })
		w.wantEffects("suspect")
	})
}

func TestASlowSuspectDoesNotStopALimitedTypeThatHasAnother(t *testing.T) {
	eachDialect(t, func(w *world) {
		p, started, release := w.open(), w.latch(), w.latch()
		long := p.handle("long", queueing(func(*job) {
			started.open()
			release.pass()
		}), onceward.Timeout(time.Hour))
		credits := p.handle("credit", apply, onceward.MaxRunning(10))
		credits.submit("first")
		long.submitSuspect("slow")
		p.start()
		started.await("the slow suspect")
		waiting := credits.submitSuspect("waiting")
		p.completes(credits.submit("ordinary"))
		release.open()
		p.completes(waiting)
	})
}

func TestASuspectOfAFullWorkerIsClaimedOnceAndRunsNext(t *testing.T) {
	eachDialect(t, func(w *world) {
		const concurrency, ahead = 1, 16
		var pending atomic.Int64
		p, release := w.open(settings{Probe: func(at engine.Point, seen []engine.Sighting) {
			for _, s := range seen {
				if at == engine.AfterCommit && s.Key == "long-suspect" && s.Status == engine.Pending {
					pending.Add(1)
				}
			}
		}}), w.latch()
		order := newRunOrder()
		long := p.handle("long", order.watch(w, queueing(func(*job) { release.pass() })), onceward.Concurrency(concurrency), onceward.Timeout(time.Hour))
		credits, claimed := p.handle("credit", apply), "SELECT count(*) FROM "+w.table("due")+" WHERE owner > 0"
		long.submitAll(numbered("long", 30)...)
		p.start()
		w.eventually("a full worker", func() bool { return w.number(claimed) == concurrency+ahead })
		suspect := long.submitSuspect("long-suspect")
		w.eventually("the suspect's claim", func() bool { return w.number(claimed+" AND crashes = 2") == 1 })
		p.completes(credits.submit("ordinary"))
		release.open()
		p.completes(suspect)
		w.equal("commits that left it pending, its submission included", pending.Load(), int64(1))
		w.equal("the second run", order.turns("long")[1], "long-suspect")
	})
}

func TestAPlaceLeftToASuspectIsTaken(t *testing.T) {
	eachDialect(t, func(w *world) {
		p, started, release := w.open(), w.latch(), w.latch()
		others := p.handle("other", apply)
		credits := p.handle("credit", queueing(func(*job) {
			started.open()
			release.pass()
		}), onceward.MaxRunning(1))
		credits.submit("first")
		p.start()
		started.await("the first run")
		credits.submit("next")
		suspect := credits.submitSuspect("suspect")
		w.awaitBeats(3) // the suspect has found no place, and its next try is ten seconds after that
		others.submitItems(item{Key: "later", RunAt: time.Now().Add(6 * time.Second)})
		release.open()
		p.completes(suspect)
		w.equal("runs of a job that was due well after the place came free", others.runs.total(), 0)
	})
}

func TestSlowJobsAfterQuickOnesAreLeftToOtherProcesses(t *testing.T) {
	eachDialect(t, func(w *world) {
		const concurrency, ahead = 40, 16
		release := w.latch()
		var slow atomic.Int64
		open := func() (*process, jobType) {
			p := w.open()
			return p, p.handle("credit", func(_ context.Context, j *job) error {
				if strings.HasPrefix(j.Key, "slow") {
					slow.Add(1)
					release.pass()
				}
				return nil
			}, onceward.Concurrency(concurrency), onceward.Timeout(time.Hour))
		}
		first, credits := open()
		credits.submitAll(append(numbered("quick", 3*concurrency), numbered("slow", 2*concurrency)...)...)
		first.start()
		w.eventually("the first process to fill up", func() bool { return slow.Load() == concurrency })
		second, _ := open()
		second.start()
		w.eventually("the second to take its share", func() bool { return slow.Load() >= 2*concurrency-ahead })
		release.open()
		w.awaitNoneDue()
		w.wantExactStats(first)
	})
}

func TestJobsThatAreGivenBackKeepTheirTurn(t *testing.T) {
	eachDialect(t, func(w *world) {
		p, started, release, keys := w.open(), w.latch(), w.latch(), numbered("x", 30)
		p.handle("credit", queueing(func(*job) {
			started.open()
			release.pass()
		}), onceward.Concurrency(1)).submitAll(keys...)
		p.start()
		started.await("the first run")
		w.must(p.Pause(w.ctx, "credit"))
		w.eventually("the others to be given back", func() bool {
			return w.number("SELECT count(*) FROM "+w.table("due")+" WHERE owner > 0") == 1
		})
		release.open()
		p.stop()

		next, order := w.open(), newRunOrder()
		next.handle("credit", order.watch(w, apply), onceward.Concurrency(1))
		w.must(next.Resume(w.ctx, "credit"))
		next.start()
		w.awaitNoneDue()
		w.equal("the runs", strings.Join(order.of("x"), " "), strings.Join(keys[1:], " "))
	})
}

func TestALineGoesOnPastAJobWhoseRowWasDeleted(t *testing.T) {
	eachDialect(t, func(w *world) {
		p := w.open()
		ids := p.handle("credit", apply).submitItems(item{Key: "deleted", OrderKey: "k"}, item{Key: "next", OrderKey: "k"})
		w.exec("DELETE FROM " + w.table("jobs") + " WHERE key = 'deleted'")
		p.start()
		p.completes(ids[1])
		w.wantEffects("next")
	})
}
