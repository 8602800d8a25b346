package conformance_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

// afterCredit leaves the world with a completed credit job, "old", and a waiting one, "waiting".
func (w *world) afterCredit() (old onceward.ID) {
	p, credits, b := w.consuming(settings{}, apply)
	p.start()
	b.send("old")
	b.awaitAcks(1)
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
		w.mentions(p.Run(w.ctx), `UnrelatedTo("credit")`)
		_, err := renamed.Submit(w.ctx, "old", credit{1})
		w.mentions(err, `no longer has "credit"`)

		p = w.open()
		p.handle("wallet.credit", apply, onceward.Formerly("credits"))
		w.mentions(p.Check(), `Formerly("credit")`)

		other := settings{Name: "another program"}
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
		refunds := p.handle("refund", apply, onceward.UnrelatedTo("credit"))
		p.start()
		p.completes(refunds.submit("refund"))
		w.wantEffects("old", "refund")

		p = w.open()
		p.handle("repayment", apply, onceward.UnrelatedTo("credit"))
		w.mentions(p.Check(), `no longer has "refund"`)
	})
}

func TestRenamedTypeKeepsItsKeysAndJobs(t *testing.T) {
	each(t, func(w *world) {
		old := w.afterCredit()
		before, _, oldQueue := w.consuming(settings{}, apply)
		b := w.broker()
		after := w.open(settings{Broker: b})
		renamed := after.handle("wallet.credit", apply, onceward.Formerly("credit"))
		renamed.Consume(onceward.Source{Queue: payments})
		w.equal("the id", renamed.ID("", "old"), old)
		after.start()
		after.completes(renamed.ID("", "waiting"))

		w.equal("a new key's id", renamed.submit("new"), engine.JobID("", "credit", "new"))
		after.completes(renamed.ID("", "new"))

		before.start()
		raced := numbered("raced", 50)
		race(2, func(i int) { []*memoryBroker{b, oldQueue}[i].send(append(raced[:50:50], "old")...) })
		b.awaitAcks(51)
		oldQueue.awaitAcks(51)
		_, err := renamed.Submit(w.ctx, "old", credit{2})
		w.wantError(err, onceward.ErrConflict)
		w.wantEffects(append(raced, "old", "waiting", "new")...)

		// The database remembers, so the option can go, and a second rename needs only the latest name.
		w.equal("the id with no option", w.open().handle("wallet.credit", apply).ID("", "old"), old)
		w.equal("the id after two renames", w.open().handle("top-up", apply, onceward.Formerly("wallet.credit")).ID("", "old"), old)

		both := w.open()
		both.handle("wallet.credit", apply)
		both.handle("credit", apply)
		w.mentions(both.Check(), "another name for it")
	})
}

// producer only submits to wallet.credit, and has not been told of any rename.
func (w *world) producer() (*process, jobType) {
	p := w.open(settings{Name: "api"})
	return p, jobType{Type: onceward.Declare[credit](p.App, "wallet.credit"), w: w}
}

func (w *world) awaitName(name string) {
	w.eventually(name, func() bool { return w.number("SELECT count(*) FROM "+w.table("names")+" WHERE name = $1", name) == 1 })
}

func TestJobsFromAProcessThatMissedTheRenameMeetTheOldKeys(t *testing.T) {
	each(t, func(w *world) {
		old := w.afterCredit()
		api, unaware := w.producer()
		api.start()
		w.awaitName("program api")
		repeat, fresh := unaware.submit("old"), unaware.submit("new")
		conflict, err := unaware.Submit(w.ctx, "waiting", credit{2})
		w.must(err)

		p := w.open()
		p.handle("wallet.credit", apply)
		w.mentions(p.Check(), `Formerly("credit")`)

		p = w.open()
		p.handle("refund", apply)
		renamed := p.handle("wallet.credit", apply, onceward.Formerly("credit"), onceward.OnFailure("refund"))
		p.start()
		p.completes(repeat, fresh, renamed.ID("", "new"), renamed.ID("", "waiting"))
		w.mentions(string(p.get(repeat).Result), old.String())
		p.ends(conflict.ID, onceward.Failed, 1)
		w.awaitNoneDue()
		w.wantEffects("old", "waiting", "new")
	})
}

func TestProcessesThatStartedBeforeARenameDoNotUndoIt(t *testing.T) {
	each(t, func(w *world) {
		old := w.afterCredit()
		api, _ := w.producer()
		late := w.open(settings{Name: "second worker"})
		late.handle("wallet.credit", apply)

		p := w.open()
		p.handle("wallet.credit", apply, onceward.Formerly("credit"))
		p.start()
		w.awaitName("type wallet.credit")
		api.start()
		w.awaitName("program api")
		w.mentions(late.Run(w.ctx), "was renamed after")
		_, err := api.ImportKeys(w.ctx, "wallet.credit", "", []string{"legacy"})
		w.mentions(err, "was renamed after")
		w.equal("the id with no option", w.open().handle("wallet.credit", apply).ID("", "old"), old)

		reuse := w.open(settings{Name: "scoring"})
		reuse.handle("credit", apply, onceward.UnrelatedTo("wallet.credit"))
		w.mentions(reuse.Check(), `another name for "wallet.credit"`)
	})
}

func TestRenamedTypeHasOnePauseAndOneLimit(t *testing.T) {
	each(t, func(w *world) {
		w.afterCredit()
		var running atomic.Int64
		p := w.open()
		renamed := p.handle("wallet.credit", func(context.Context, *job) error {
			defer running.Add(-1)
			w.equal("jobs running", running.Add(1), int64(1))
			time.Sleep(300 * time.Millisecond) // time for the other to be claimed
			return nil
		}, onceward.Formerly("credit"), onceward.MaxRunning(1))
		paused := func() []string {
			return w.texts("SELECT name FROM " + w.table("types") + " WHERE paused ORDER BY name")
		}
		w.must(p.Pause(w.ctx, "credit"))
		id := renamed.submit("new")
		p.start()
		w.awaitName("type wallet.credit")
		w.equal("paused", paused(), []string{"credit", "wallet.credit"})
		w.must(p.Resume(w.ctx, "wallet.credit"))
		p.completes(id, renamed.ID("", "waiting"))
	})
}

// A name that had to poll for a free place would always lose it to the name that freed it.
func TestAFreedPlaceIsOfferedToEachNameOfARenamedType(t *testing.T) {
	on(t, func(w *world) {
		w.afterCredit()
		release := w.latch()
		p := w.open(settings{conns: 8})
		renamed := p.handle("wallet.credit", func(context.Context, *job) error {
			release.pass()
			return nil
		}, onceward.Formerly("credit"), onceward.MaxRunning(1))
		p.start()
		w.eventually("the old name's job", func() bool { return renamed.runs.of("waiting") == 1 })

		// The poll for work reads the outbox, which these jobs do not touch.
		w.must(w.open().transaction().exec("LOCK TABLE outbox"))
		w.eventually("the poll to block", func() bool {
			return w.number("SELECT count(*) FROM pg_locks WHERE relation = 'outbox'::regclass AND NOT granted") > 0
		})
		version := func() string { return w.texts("SELECT xmin::text FROM types WHERE name = 'credit'")[0] }
		before, id := version(), renamed.submit("new")
		w.eventually("a claim to meet the limit", func() bool { return version() != before })
		release.open()
		p.completes(id)
	}, onPool)
}

func TestAMisnamedJobKeepsItsOrder(t *testing.T) {
	each(t, func(w *world) {
		w.afterCredit()
		unaware := onceward.Declare[credit](w.open(settings{Name: "api"}).App, "wallet.credit")
		_, err := unaware.SubmitAll(w.ctx, item{Key: "1", OrderKey: "account"})
		w.must(err)
		p := w.open()
		order := make(chan string, 3)
		renamed := p.handle("wallet.credit", func(_ context.Context, j *job) error {
			if j.Key != "waiting" {
				order <- j.Key
			}
			return nil
		}, onceward.Formerly("credit"))
		_, err = renamed.SubmitAll(w.ctx, item{Key: "2", OrderKey: "account"})
		w.must(err)
		p.start()
		w.equal("the order", <-order+<-order, "12")
	})
}

func TestALimitHoldsWhileTheOldNameStillRuns(t *testing.T) {
	each(t, func(w *world) {
		var running atomic.Int64
		started, submitted := w.latch(), w.latch()
		h := func(context.Context, *job) error {
			defer running.Add(-1)
			if n := running.Add(1); n > 1 {
				w.Errorf("%d ran at once", n)
			}
			started.open()
			submitted.pass()
			time.Sleep(time.Second) // time for the other to be claimed
			return nil
		}
		before := w.open()
		credits := before.handle("credit", h, onceward.MaxRunning(1))
		before.start()
		w.awaitName("type credit")
		p := w.open()
		renamed := p.handle("wallet.credit", h, onceward.Formerly("credit"), onceward.MaxRunning(1))
		p.start()
		id := renamed.submit("new")
		started.await("the run")
		old := credits.submit("old")
		submitted.open()
		p.completes(old, id)
	})
}

func TestKeysImportedUnderANewNameAreKept(t *testing.T) {
	each(t, func(w *world) {
		w.afterCredit()
		renaming := func(name string) *process {
			p := w.open()
			p.handle(name, apply, onceward.Formerly("credit"))
			return p
		}
		unaware, _ := w.producer()
		_, err := unaware.ImportKeys(w.ctx, "wallet.credit", "", []string{"legacy"})
		w.must(err)
		w.mentions(renaming("wallet.credit").Check(), "keys of its own")

		_, err = renaming("top-up").ImportKeys(w.ctx, "top-up", "", []string{"legacy"})
		w.must(err)
		w.must(renaming("top-up").Check())
	})
}

func TestRenameCannotDropTheNewNamesOwnKeys(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits, _ := p.handle("credit", apply), p.handle("refund", apply)
		p.start()
		p.completes(credits.submit("a")) // and a refund could come at any moment

		p = w.open()
		_, err := p.handle("refund", apply, onceward.Formerly("credit")).Submit(w.ctx, "b", credit{1})
		w.mentions(err, "keys of its own")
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
