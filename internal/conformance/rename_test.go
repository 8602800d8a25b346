package conformance_test

import (
	"testing"
	"time"

	"github.com/onceward/onceward"
)

// afterCredit leaves the world with a completed credit job, "old", and a waiting one, "waiting".
func (w *world) afterCredit() (old onceward.ID) {
	p, credits, b := w.consuming(settings{}, apply)
	p.start()
	b.send("old")
	b.awaitAcks(1)
	w.eventually("the names", func() bool { return w.count("names") > 0 })
	p.stop()
	credits.submit("waiting")
	return credits.ID("", "old")
}

func TestRenameIsRefusedUnlessExplained(t *testing.T) {
	each(t, func(w *world) {
		w.afterCredit()

		p := w.open()
		renamed := p.handle("wallet.credit", apply)
		w.mentions(p.Check(), `Formerly("credit")`)
		w.mentions(p.Run(w.ctx), "Unrelated()")
		_, err := renamed.Submit(w.ctx, "old", credit{1})
		w.mentions(err, `no longer has "credit"`)

		other := settings{Config: onceward.Config{Name: "another program"}}
		p = w.open(other)
		renamed = p.handle("wallet.credit", apply)
		w.must(p.Check())
		renamed.Consume(onceward.Source{Queue: payments})
		w.mentions(p.Check(), "queue payments")

		p = w.open()
		p.handle("refund", apply)
		p.handle("credit", apply)
		w.must(p.Check())

		p = w.open()
		refunds := p.handle("refund", apply, onceward.Unrelated())
		p.start()
		p.completes(refunds.submit("refund"))
		w.wantEffects("old", "refund")
	})
}

func TestRenamedTypeKeepsItsKeysAndJobs(t *testing.T) {
	each(t, func(w *world) {
		old := w.afterCredit()
		before, _, oldQueue := w.consuming(settings{}, apply)
		b := w.broker()
		after := w.open(settings{Config: onceward.Config{Broker: b}})
		renamed := after.handle("wallet.credit", apply, onceward.Formerly("credit"))
		renamed.Consume(onceward.Source{Queue: payments})
		w.equal("the id", renamed.ID("", "old"), old)
		after.start()
		after.completes(renamed.ID("", "waiting"))

		before.start()
		raced := numbered("raced", 50)
		race(2, func(i int) { []*memoryBroker{b, oldQueue}[i].send(append(raced[:50:50], "old")...) })
		b.awaitAcks(51)
		oldQueue.awaitAcks(51)
		_, err := renamed.Submit(w.ctx, "old", credit{2})
		w.wantError(err, onceward.ErrConflict)
		w.wantEffects(append(raced, "old", "waiting")...)

		// The database remembers, so the option can go, and a second rename needs only the latest name.
		w.eventually("the new name", func() bool {
			return w.number("SELECT count(*) FROM "+w.table("names")+" WHERE name = 'type wallet.credit'") == 1
		})
		w.equal("the id with no option", w.open().handle("wallet.credit", apply).ID("", "old"), old)
		w.equal("the id after two renames", w.open().handle("top-up", apply, onceward.Formerly("wallet.credit")).ID("", "old"), old)

		both := w.open()
		both.handle("wallet.credit", apply)
		both.handle("credit", apply)
		w.mentions(both.Check(), "another name for it")
	})
}

func TestJobFromAProcessThatMissedTheRenameIsNotRun(t *testing.T) {
	each(t, func(w *world) {
		w.afterCredit()
		unaware := onceward.Declare[credit](w.open(settings{Config: onceward.Config{Name: "api"}}).App, "wallet.credit")
		receipt, err := unaware.Submit(w.ctx, "old", credit{1})
		w.must(err)

		p := w.open()
		renamed := p.handle("wallet.credit", apply, onceward.Formerly("credit"))
		p.start()
		w.mentions(p.ends(receipt.ID, onceward.Failed, 0).Failures[0].Error, "renamed")
		p.completes(renamed.ID("", "waiting"))
		w.wantEffects("old", "waiting")
	})
}

func TestRenameCannotDropTheNewNamesOwnKeys(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits, refunds := p.handle("credit", apply), p.handle("refund", apply)
		p.start()
		p.completes(credits.submit("a"), refunds.submit("b"))
		w.eventually("the names", func() bool { return w.count("names") > 0 })

		p = w.open()
		p.handle("refund", apply, onceward.Formerly("credit"))
		w.mentions(p.Check(), "keys of its own")
	})
}

func TestRenamedTypeKeepsItsTicksKeys(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		p.handle("wallet.credit", apply, onceward.Formerly("credit")).Schedule(onceward.Schedule{Every: time.Second}, credit{1})
		p.start()
		w.eventually("a tick", func() bool { return w.number("SELECT count(*) FROM effects") > 0 })
		w.equal("ticks under the new name", w.number("SELECT count(*) FROM effects WHERE key NOT LIKE 'credit@%'"), 0)
	})
}
