package conformance_test

import (
	"context"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

func TestFollowUpsCommitWithTheirParent(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		fees := p.handle("fee", apply)
		credits := p.handle("credit", then(func(_ context.Context, j *job) error {
			fees.Queue(j, items("fee of "+j.Key, "fee of "+j.Key, "shared")...)
			fees.Queue(j, item{Tenant: "bank", Key: "later", RunAt: time.Now().Add(time.Hour)})
			if j.Key == "bad" {
				j.QueueOne("DELETE FROM accounts WHERE id = 3")
			}
			return nil
		}), onceward.MaxAttempts(1))
		receipts, err := credits.SubmitAll(w.ctx, item{Tenant: "t", Key: "a"}, item{Tenant: "t", Key: "b"}, item{Tenant: "t", Key: "bad"})
		w.must(err)
		p.start()
		p.completes(receipts[0].ID, receipts[1].ID, fees.ID("t", "fee of a"), fees.ID("t", "fee of b"), fees.ID("t", "shared"))
		p.ends(receipts[2].ID, onceward.Failed, 1)
		w.equal("the delayed job", p.get(fees.ID("bank", "later")).Status, onceward.Pending)
		w.equal("jobs", w.count("jobs"), 7)
		w.wantEffects("a", "b", "fee of a", "fee of b", "shared")
	})
}

func TestABadFollowUpFailsItsParent(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		fees := onceward.Declare[credit](p.App, "fee")
		foreign := onceward.Declare[credit](w.open().App, "fee")
		_, err := fees.Submit(w.ctx, "held", credit{1})
		w.must(err)
		follow := func(t *onceward.Type[credit], all ...item) handler {
			return queueing(func(j *job) { t.Queue(j, all...) })
		}
		p.play(map[string]scenario{
			"repeat":  {follow(fees, items("held")...), ""},
			"stored":  {follow(fees, item{Key: "new"}, item{Key: "held"}), "key conflict"},
			"own":     {follow(fees, item{Key: "x"}, item{Key: "x", Payload: credit{1}}), "key conflict"},
			"keyless": {follow(fees, item{}), "the key is missing"},
			"foreign": {follow(foreign, item{Key: "y"}), "another App"},
			"live": {func(ctx context.Context, j *job) error {
				fees.Queue(j, item{Key: "held"})
				_, err := p.live(ctx)
				return err
			}, "key conflict"},
		})
		w.equal("fees", len(p.list(onceward.Filter{Type: "fee"})), 1)
	})
}

func TestOnFailureFollowsEveryKindOfFailureOnce(t *testing.T) {
	each(t, func(w *world) {
		p, credits, broker := w.consuming(settings{}, func(_ context.Context, j *job) error {
			switch j.Key {
			case "sound":
				return nil
			case "refused":
				j.Queue("UPDATE accounts SET balance = -1")
				return nil
			}
			return errDeclined
		}, onceward.MaxAttempts(2), onceward.OnFailure("refund"))
		refunds := p.handle("refund", apply)
		p.cancel(credits.submit("cancelled"))
		ids := credits.submitAll("sound", "refused", "declined")
		broker.send("message")
		p.start()
		broker.awaitAcks(1)
		p.completes(ids[0])
		var keys []string
		for _, id := range append(ids[1:], credits.ID("", "message")) {
			p.ends(id, onceward.Failed, 2)
			w.equal("payload", string(p.ends(refunds.ID("", id.String()), onceward.Completed, 1).Payload), `{"amount":1}`)
			keys = append(keys, id.String())
		}
		p.retry(ids[1])
		p.ends(ids[1], onceward.Failed, 4)
		w.equal("jobs", w.count("jobs"), 8)
		w.wantEffects(keys...)
	})
}
