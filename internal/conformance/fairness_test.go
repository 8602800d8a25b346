package conformance_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/onceward/onceward"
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
		p, writer := w.open(settings{Config: onceward.Config{Broker: b}}), w.open()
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
