package conformance_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

func (w *world) awaitDrop(dropped <-chan struct{}) {
	w.Helper()
	(&latch{w: w, done: dropped}).await("a COMMIT to drop the reply of")
}

func TestADroppedReplyToASubmission(t *testing.T) {
	eachPostgres(t, func(w *world) {
		proxy := w.proxy()
		p := w.open(settings{via: proxy})
		credits := p.handle("credit", apply)
		credits.submit("old")
		dropped := proxy.DropCommitReply([]byte("unsure"))
		receipts, _ := credits.SubmitAll(w.ctx, append(items("unsure", "unsure", "old"), item{Key: "unsure"})...)
		w.awaitDrop(dropped)
		w.equal("answers", answers(receipts), "new repeat repeat conflict")
		p.start()
		p.completes(receipts[0].ID, receipts[2].ID)
		w.wantEffects("old", "unsure")
	})
}

func TestADroppedReplyToAJobsCommit(t *testing.T) {
	eachPostgres(t, func(w *world) {
		proxy := w.proxy()
		var p *process
		var fees jobType
		p, credits, broker := w.consuming(settings{via: proxy}, then(func(ctx context.Context, j *job) (err error) {
			fees.Queue(j, items("fee of "+j.Key)...)
			if j.Publish("events", j.Key, nil); j.Key[0] == 'l' {
				_, err = p.live(ctx)
			}
			return err
		}))
		fees = p.handle("fee", apply)
		p.start()
		var effects []string
		for _, c := range []struct {
			keys   []string
			stored bool
		}{{numbered("queued job", 8), true}, {numbered("live job", 1), true}, {numbered("queued message", 8), false}, {numbered("live message", 1), false}} {
			dropped := proxy.DropCommitReply([]byte("fee of " + c.keys[len(c.keys)-1]))
			if acked := int(broker.acked.Load()); c.stored {
				credits.submitAll(c.keys...)
			} else {
				broker.send(c.keys...)
				broker.awaitAcks(acked + len(c.keys))
			}
			w.awaitDrop(dropped)
			for _, key := range c.keys {
				w.equal("duplicates of "+key, p.ends(credits.ID("", key), onceward.Completed, 1).Duplicates, 0)
				p.completes(fees.ID("", "fee of "+key))
				w.equal("runs of "+key, credits.runs.of(key), 1)
				effects = append(effects, key, "fee of "+key)
			}
		}
		w.eventually("nothing left to do", func() bool { return w.count("due")+w.count("outbox") == 0 })
		w.wantEffects(effects...)
		w.equal("events", len(broker.published("events")), len(effects)/2)
	})
}

func TestADroppedReplyToAFailureSpendsOneAttempt(t *testing.T) {
	eachPostgres(t, func(w *world) {
		proxy := w.proxy()
		p := w.open(settings{via: proxy})
		credits := p.handle("credit", returning(errDeclined), onceward.MaxAttempts(3))
		dropped := proxy.DropCommitReply([]byte(errDeclined.Error()))
		p.start()
		r := p.ends(credits.submit("a"), onceward.Failed, 3)
		w.awaitDrop(dropped)
		w.equal("failures and runs", []int{len(r.Failures), credits.runs.total()}, []int{3, 3})
	})
}

func TestADroppedReplyToAClaimStrandsNothing(t *testing.T) {
	eachPostgres(t, func(w *world) {
		proxy := w.proxy()
		p := w.open(settings{via: proxy, Rig: quick})
		credits := p.handle("credit", apply)
		id := credits.submit("a")
		dropped := proxy.DropCommitReply(id[:])
		p.start()
		w.awaitDrop(dropped)
		p.completes(id)
		w.wantEffects("a")
		w.equal("runs", credits.runs.total(), 1)
	})
}

func TestADroppedReplyToCancelLeavesItSafeToAskAgain(t *testing.T) {
	eachPostgres(t, func(w *world) {
		proxy := w.proxy()
		p := w.open(settings{via: proxy})
		id := p.handle("credit", apply).submit("a")
		dropped := proxy.DropCommitReply(id[:])
		_, err := p.Cancel(w.ctx, id)
		w.awaitDrop(dropped)
		w.wantError(err, onceward.ErrUnavailable)
		p.ends(id, onceward.Cancelled, 0)
	})
}

func TestAnOutageSpendsNoAttempt(t *testing.T) {
	eachPostgres(t, func(w *world) {
		proxy := w.proxy()
		var p *process
		down := w.latch()
		var ready, failed tally
		p, credits, broker := w.consuming(settings{via: proxy, Rig: quick}, then(func(ctx context.Context, j *job) (err error) {
			var tx *transaction
			if j.Key == "holding" || j.Key == "committing" {
				if tx, err = p.live(ctx); err != nil {
					return err
				}
			}
			ready.add(j.Key)
			down.pass()
			defer failed.add(j.Key)
			switch j.Key {
			case "reading", "reading message":
				err = p.read(ctx, "SELECT 1").Scan(new(int))
			case "getting":
				_, err = p.Get(ctx, j.ID)
			case "opening":
				_, err = p.live(ctx)
			case "holding":
				err = tx.exec("SELECT 1")
			}
			return err
		}), onceward.MaxAttempts(1))
		stored, messages := []string{"queued", "reading", "getting", "opening", "holding", "committing"}, []string{"message", "reading message"}
		keys := slices.Concat(stored, messages)
		credits.submitAll(stored...)
		broker.send(messages...)
		p.start()
		w.eventually("the handlers", func() bool { return ready.total() == len(keys) })

		proxy.Refuse()
		proxy.Cut()
		down.open()
		broker.send("during")
		w.eventually("the handlers to meet the outage", func() bool { return failed.total() == len(keys) })
		_, err := credits.Submit(w.ctx, "refused", credit{1})
		w.wantError(err, onceward.ErrUnavailable)
		w.wantError(p.Ping(w.ctx), onceward.ErrUnavailable)
		w.eventually("the heartbeat to fail", func() bool { return strings.Contains(p.log.String(), "heartbeat failed") })
		w.equal("settled during the outage", broker.acked.Load()+broker.abandoned.Load(), int64(0))

		proxy.Restore()
		broker.awaitAcks(3)
		keys = append(keys, "during")
		for _, key := range keys {
			p.completes(credits.ID("", key))
		}
		w.wantEffects(keys...)
	})
}

// A restart or a failover can be over before any heartbeat fails twice.
func TestABriefCutSpendsNoAttempt(t *testing.T) {
	eachPostgres(t, func(w *world) {
		proxy := w.proxy()
		p := w.open(settings{via: proxy})
		var runs tally
		credits := p.handle("credit", then(func(ctx context.Context, _ *job) error {
			if runs.add("") > 1 {
				return nil
			}
			return p.read(ctx, "SELECT 1 FROM pg_sleep(20) /* "+w.namespace+" */").Scan(new(int))
		}), onceward.MaxAttempts(1))
		id := credits.submit("a")
		p.start()
		w.eventually("the read", func() bool {
			return w.number("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND strpos(query, $1) > 0", w.namespace) > 0
		})
		proxy.Cut()
		p.completes(id)
		w.wantEffects("a")
	})
}

func TestRepeatedCutsLoseNothing(t *testing.T) {
	eachPostgres(t, func(w *world) {
		proxy := w.proxy()
		var seen tally
		p := w.open(settings{via: proxy, Beat: beat, Probe: func(at engine.Point, jobs []engine.Sighting) {
			if jobs[0].Status == onceward.Completed && seen.add(string(at)) <= 2 {
				proxy.Cut()
			}
		}})
		credits := p.handle("credit", then(func(ctx context.Context, j *job) (err error) {
			if j.ID[0]%8 == 0 {
				_, err = p.live(ctx)
			}
			return err
		}))
		keys := numbered("k", 40)
		ids := credits.submitAll(keys...)
		p.start()
		p.completes(ids...)
		w.wantEffects(keys...)
	})
}

func TestALongSQLiteWriterOnlyDelaysJobs(t *testing.T) {
	on(t, func(w *world) {
		p, other := w.open(), w.open()
		locked := w.latch()
		credits := p.handle("credit", then(func(ctx context.Context, j *job) (err error) {
			if locked.pass(); j.Key == "live" {
				_, err = p.live(ctx)
			}
			return err
		}), onceward.Timeout(ample))
		ids := credits.submitAll("queued", "live")
		p.start()
		w.eventually("the handlers", func() bool { return credits.runs.total() == 2 })
		writer := other.transaction()
		locked.open()
		brief, cancel := context.WithTimeout(w.ctx, ample+time.Second)
		defer cancel()
		if _, err := p.Wait(brief, ids[0]); !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("Wait gave %v while the file was locked", err)
		}
		w.must(writer.rollback())
		p.completes(ids...)
		w.wantEffects("queued", "live")
	}, onSQLite)
}

// If a job's statement is what crashes the server, a claim that is lost each time would hide that.
func TestClaimsWaitForTheDiskAfterAnOutage(t *testing.T) {
	on(t, func(w *world) {
		proxy := w.proxy()
		p := w.open(settings{via: proxy, parameters: map[string]string{"synchronous_commit": "on"}})
		p.handle("credit", apply)
		w.exec(`CREATE TABLE claims (synchronous_commit text);
			CREATE FUNCTION note_claim() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
				INSERT INTO claims VALUES (current_setting('synchronous_commit')); RETURN NULL;
			END $$;
			CREATE CONSTRAINT TRIGGER note_claim AFTER UPDATE ON due INITIALLY DEFERRED
				FOR EACH ROW WHEN (NEW.owner > 0) EXECUTE FUNCTION note_claim()`)
		p.start()
		w.eventually("a heartbeat", func() bool { return w.count("processes") == 1 })
		proxy.Refuse()
		proxy.Cut()
		w.eventually("the heartbeat to fail", func() bool { return strings.Contains(p.log.String(), "heartbeat failed") })
		proxy.Restore()

		direct := w.open()
		direct.completes(direct.handle("credit", apply).submit("a"))
		w.equal("synchronous_commit", w.texts("SELECT DISTINCT synchronous_commit FROM claims"), []string{"on"})
	}, onPool)
}
