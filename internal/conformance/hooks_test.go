package conformance_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

func TestSomeoneElseCanApplyTheMigrations(t *testing.T) {
	each(t, func(w *world) {
		w = w.unmigrated()
		checking := settings{NoMigrate: true, Setup: []string{"not SQL"}}
		p, err := w.tryOpen(checking)
		w.mentions(err, "migrate it first")
		scripts, err := onceward.Migrations(w.ctx, p.store)
		w.must(err)
		for _, script := range scripts {
			w.exec(script)
		}
		scripts, err = onceward.Migrations(w.ctx, p.store)
		w.must(err)
		w.equal("scripts left", len(scripts), 0)

		p = w.open(checking)
		credits := p.handle("credit", apply)
		p.start()
		p.completes(credits.submit("k"))

		w.exec("UPDATE " + w.table("meta") + " SET version = version + 1")
		_, err = w.tryOpen(checking)
		w.mentions(err, "upgrade the program")
		_, err = onceward.Migrations(w.ctx, p.store)
		w.mentions(err, "upgrade the program")
	})
}

func TestOnCommitHearsEachOutcomeOnce(t *testing.T) {
	eachDialect(t, func(w *world) {
		heard, snoozes := &tally{}, &tally{}
		p, credits, b := w.consuming(settings{OnCommit: func(c onceward.Commit) {
			for _, o := range c.Jobs {
				if heard.add(o.Outcome); o.Type != "credit" || c.Took < 0 || o.Latency < 0 || o.Latency > patience {
					w.Errorf("heard %+v in a commit of %s", o, c.Took)
				}
			}
		}}, func(ctx context.Context, j *job) error {
			if j.Key == "snoozed" && snoozes.add(j.Key) == 1 {
				return onceward.Snooze(time.Millisecond)
			}
			return byKey(ctx, j)
		})
		p.start()
		p.oneOfEach(credits)
		p.completes(credits.submit("snoozed"))
		b.send("completed", "sent")
		b.deliver(onceward.Message{MessageID: "completed", Body: []byte(`{"amount":2}`)})
		b.awaitAcks(3)
		p.stop()
		w.equal("outcomes", heard.counts, map[string]int{
			"stored": 6, "completed": 3, "retrying": 1, "failed": 1, "deferred": 1, "cancelled": 1, "duplicate": 1, "conflict": 1,
		})
	})
}

// pathTracer names each span by the path of keys that led to it.
type pathTracer struct{ ended *tally }

type pathKey struct{}

func (pathTracer) Traceparent(ctx context.Context) string {
	path, _ := ctx.Value(pathKey{}).(string)
	return path
}

func (t pathTracer) Start(ctx context.Context, run onceward.Span) (context.Context, func(outcome, failure string)) {
	path := fmt.Sprint(run.Traceparent, "/", run.Key, "#", run.Attempt)
	return context.WithValue(ctx, pathKey{}, path), func(outcome, failure string) { t.ended.add(path + " " + outcome + " " + failure) }
}

func TestATraceFollowsJobsAndEvents(t *testing.T) {
	eachDialect(t, func(w *world) {
		tracer, hanging := pathTracer{&tally{}}, w.latch()
		var p *process
		var credits jobType
		p, credits, b := w.consuming(settings{Tracer: tracer, ShutdownGrace: time.Millisecond},
			func(ctx context.Context, j *job) error {
				switch j.Key {
				case "flaky":
					credits.Queue(j, item{Key: "child"})
					j.Publish("events", "credited", j.Payload)
				case "live":
					_, err := p.live(ctx)
					return err
				case "hanging":
					hanging.open()
					<-ctx.Done()
				}
				return byKey(ctx, j)
			})
		p.start()
		_, err := credits.SubmitAll(context.WithValue(w.ctx, pathKey{}, "request"), items("flaky", "live")...)
		w.must(err)
		b.deliver(onceward.Message{MessageID: "sent", Headers: map[string]string{"traceparent": "producer"}, Body: []byte("{}")})
		w.eventually("the spans and the event", func() bool { return tracer.ended.total() >= 5 && len(b.published("events")) > 0 })
		credits.submit("hanging")
		hanging.await("the last run")
		p.stop()
		w.equal("the event's parent", b.published("events")[0].Headers["traceparent"], "request/flaky#2")
		w.equal("spans", tracer.ended.counts, map[string]int{
			"request/flaky#1 retrying " + errDeclined.Error(): 1, "request/flaky#2 completed ": 1,
			"request/flaky#2/child#1 completed ": 1, "request/live#1 completed ": 1,
			"producer/sent#1 completed ": 1, "/hanging#1 abandoned ": 1,
		})
	})
}
