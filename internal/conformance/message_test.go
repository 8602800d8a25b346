package conformance_test

import (
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

func TestAMessageIsAcknowledgedOnlyAfterItsCommit(t *testing.T) {
	each(t, func(w *world) {
		held, release := w.latch(), w.latch()
		p, credits, broker := w.consuming(settings{Probe: func(at engine.Point, _ []engine.Sighting) {
			if at == engine.BeforeCommit {
				held.open()
				release.pass()
			}
		}}, apply)
		broker.send("a", "a", "a")
		p.start()
		held.await("the commit")
		w.equal("acknowledged", broker.acked.Load(), int64(0))
		release.open()
		broker.awaitAcks(3)
		r := p.ends(credits.ID("", "a"), onceward.Completed, 1)
		w.equal("duplicates, runs and bytes kept", []int{r.Duplicates, credits.runs.total(), len(r.Payload)}, []int{2, 1, 0})
		receipts, _ := credits.SubmitAll(w.ctx, append(items("a"), item{Key: "a"})...)
		w.equal("answers", answers(receipts), "repeat conflict")
		w.wantEffects("a")
	})
}

func TestAConflictingMessageIsKeptAndNeverApplied(t *testing.T) {
	each(t, func(w *world) {
		p, credits, broker := w.consuming(settings{}, apply)
		broker.send("a")
		broker.deliver(onceward.Message{MessageID: "a", Body: []byte(`{"amount":2}`)})
		broker.deliver(onceward.Message{Body: []byte(`{"amount":3}`)})
		p.start()
		broker.awaitAcks(3)
		p.completes(credits.ID("", "a"))
		letters := p.deadLetters()
		for body, reason := range map[string]string{`{"amount":2}`: "conflict", `{"amount":3}`: "no key"} {
			w.mentions(letters[body].Error, reason)
			p.retry(letters[body].ID)
			w.mentions(p.ends(letters[body].ID, onceward.Failed, 1).Error, reason)
		}
		w.wantEffects("a")
		w.equal("total", w.number("SELECT sum(amount) FROM effects"), 1)
	})
}
