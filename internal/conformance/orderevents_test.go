package conformance_test

import (
	"context"
	"slices"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

// pickyBroker refuses the events whose id it is told to, and takes the others.
type pickyBroker struct {
	*memoryBroker
	refuses func(id string) bool
}

func (b pickyBroker) Publish(ctx context.Context, events []engine.Event) (results []error) {
	for _, ev := range events {
		if b.refuses(ev.MessageID) {
			results = append(results, engine.ErrRefused)
		} else {
			results = append(results, b.memoryBroker.Publish(ctx, []engine.Event{ev})...)
		}
	}
	return results
}

// firstArrivals lists the ids of a line's events, without repeats.
func (b *memoryBroker) firstArrivals(line string) (ids []string) {
	for _, ev := range b.published("events") {
		if lineOf(ev.MessageID) == line && !slices.Contains(ids, ev.MessageID) {
			ids = append(ids, ev.MessageID)
		}
	}
	return ids
}

func (p *process) publishInLine(ids ...string) *transaction {
	tx := p.transaction()
	for _, id := range ids {
		p.w.must(p.PublishTx(p.w.ctx, tx.joined, onceward.Event{Exchange: "events", MessageID: id, OrderKey: lineOf(id)}))
	}
	return tx
}

func TestOrderedEventsFirstArriveInOrder(t *testing.T) {
	eachDialect(t, func(w *world) {
		tries := &tally{}
		b := pickyBroker{w.broker(), func(id string) bool { return id == "a-1" || id == "b-1" && tries.add(id) == 1 }}
		var p *process
		var credits jobType
		for range 2 {
			p = w.open(settings{Broker: b})
			credits = p.handle("credit", func(_ context.Context, j *job) error {
				for _, id := range numberedPlain(j.Key, 5) {
					j.PublishEvent(onceward.Event{Exchange: "events", MessageID: id, OrderKey: j.Key})
				}
				return nil
			})
			p.start()
		}
		w.must(p.publishInLine("a-0", "a-1", "a-2", "a-3", "a-4").commit())
		p.completes(credits.submitAll("b", "c", "d")...)
		w.eventually("the other lines", func() bool { return w.count("outbox") == 4 })
		w.eventually("the refusal", func() bool { return w.count("outbox WHERE refusals > 0") == 1 })
		for _, line := range []string{"b", "c", "d"} {
			w.equal("arrivals", b.firstArrivals(line), numberedPlain(line, 5))
		}

		unsent, err := p.Outbox(w.ctx, 0, 10)
		w.must(err)
		w.mentions(unsent[0].Error, "refused")
		w.equal("the next event waits", unsent[1].NextAt.IsZero(), true)
		w.must(p.Discard(w.ctx, unsent[2].Seq))
		w.equal("arrivals", b.firstArrivals("a"), []string{"a-0"})
		w.must(p.Discard(w.ctx, unsent[0].Seq))
		w.wantError(p.Discard(w.ctx, unsent[0].Seq), onceward.ErrNotFound)
		w.eventually("an empty outbox", func() bool { return w.count("outbox") == 0 })
		w.equal("arrivals", b.firstArrivals("a"), []string{"a-0", "a-2", "a-4"})
		w.awaitNoneDue()
	})
}

func TestAnOpenTransactionHoldsOnlyItsOwnEvents(t *testing.T) {
	on(t, func(w *world) {
		b := w.broker()
		p := w.open(settings{Broker: b})
		w.must(p.publishInLine("a-0", "b-0", "b-1", "b-2").commit())
		open := w.open().publishInLine("a-1")
		p.start()
		w.eventually("the other line", func() bool { return len(b.firstArrivals("b")) == 3 })
		w.must(open.commit())
		w.eventually("an empty outbox", func() bool { return w.count("outbox") == 0 })
		w.equal("arrivals", b.firstArrivals("a"), []string{"a-0", "a-1"})
	}, onPool)
}
