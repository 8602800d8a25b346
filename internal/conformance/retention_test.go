package conformance_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

const oneDay = 24 * time.Hour

// backdate moves times in one of Onceward's tables into the past, as if that long had gone by.
func (w *world) backdate(table string, by time.Duration, columns ...string) {
	w.Helper()
	var moves []string
	for _, column := range columns {
		moves = append(moves, fmt.Sprintf(w.pick("%s = %[1]s - %d", "%s = %[1]s - interval '%d microseconds'"), column, by.Microseconds()))
	}
	w.exec("UPDATE " + w.table(table) + " SET " + strings.Join(moves, ", "))
}

// byKey ends a job as its key says.
func byKey(_ context.Context, j *job) error {
	switch j.SetResult("done"); lineOf(j.Key) {
	case "failed":
		return onceward.Permanent(fmt.Errorf("account %d is closed", j.Payload.Amount))
	case "retrying":
		return onceward.RetryAfter(errDeclined, 1000*oneDay)
	case "flaky":
		if j.Attempt == 1 {
			return errDeclined
		}
	}
	return nil
}

// oneOfEach leaves a job in every status, with the status as its key.
func (p *process) oneOfEach(t jobType) {
	p.w.Helper()
	ids := t.submitAll("completed", "failed", "retrying")
	later := time.Now().Add(1000 * oneDay)
	cancelled := t.submitItems(item{Key: "cancelled", RunAt: later}, item{Key: "pending", RunAt: later})[0]
	_, err := p.Cancel(p.w.ctx, cancelled)
	p.w.must(err)
	p.wait(ids[0])
	p.wait(ids[1])
	p.awaitRetrying(ids[2])
}

func (w *world) storedKeys(typ, condition string) string {
	return strings.Join(w.texts("SELECT key FROM "+w.table("jobs")+" WHERE type = $1 AND "+condition+" ORDER BY key", typ), " ")
}

// restart brings on a pass of housekeeping, which a busy machine would otherwise put off.
func (p *process) restart() {
	p.stop()
	p.start()
}

func TestRetentionRemovesPayloadsAndThenKeys(t *testing.T) {
	eachDialect(t, func(w *world) {
		p := w.open()
		credits, forever := p.handle("credit", byKey, onceward.KeepPayloads(oneDay), onceward.KeepKeys(10*oneDay)), p.handle("forever", byKey)
		p.start()
		p.oneOfEach(credits)
		p.oneOfEach(forever)
		p.wait(credits.submit("flaky"))
		w.backdate("jobs", 2*oneDay, "finished_at")
		p.completes(credits.submit("recent"))
		w.backdate("jobs", 100*oneDay, "created_at")

		p.restart()
		w.eventually("payloads to go", func() bool { return w.storedKeys("credit", "payload IS NULL") == "cancelled completed flaky" })
		stripped := p.get(credits.ID("", "completed"))
		w.equal("what is left", []any{stripped.Status, len(stripped.Payload), len(stripped.Result)}, []any{onceward.Completed, 0, 0})
		again, err := credits.Submit(w.ctx, "completed", credit{1})
		w.must(err)
		w.equal("a repeat is new", again.New, false)
		_, err = credits.Submit(w.ctx, "completed", credit{2})
		w.wantError(err, onceward.ErrConflict)
		_, err = p.Retry(w.ctx, credits.ID("", "cancelled"))
		w.wantError(err, onceward.ErrState)

		w.backdate("jobs", 9*oneDay, "finished_at")
		p.restart()
		w.eventually("keys to go", func() bool { return w.storedKeys("credit", "true") == "failed pending recent retrying" })
		w.eventually("the last payload to go", func() bool { return w.storedKeys("credit", "payload IS NULL") == "recent" })
		w.equal("jobs with no retention", w.storedKeys("forever", "payload IS NOT NULL"), "cancelled completed failed pending retrying")
		w.equal("failures", w.count("failures"), 4)
		p.completes(credits.submit("completed"))
		w.wantExactStats(p)
	})
}

func TestUnsafeRetentionIsRefused(t *testing.T) {
	on(t, func(w *world) {
		check := func(options ...onceward.Option) error {
			p := w.open()
			onceward.Handle(p.App, "credit", apply, options...)
			return p.Check()
		}
		w.mentions(check(onceward.KeepKeys(time.Hour)), "retries")
		w.mentions(check(onceward.KeepKeys(365*oneDay), onceward.MaxAttempts(1<<30)), "retries")
		w.mentions(check(onceward.KeepMessages()), "how long")
		w.mentions(check(onceward.KeepPayloads(-1)), "negative")
		w.must(check(onceward.KeepKeys(oneDay)))
		w.must(check(onceward.KeepKeys(time.Hour), onceward.MaxAttempts(3)))
		w.must(check(onceward.KeepKeys(time.Hour), onceward.RetryFor(time.Minute)))
	}, onSQLite)
}

func TestAMessageOlderThanItsKeysIsKeptAsFailed(t *testing.T) {
	eachDialect(t, func(w *world) {
		p, credits, b := w.consuming(settings{}, apply, onceward.KeepKeys(oneDay), onceward.KeepMessages())
		p.start()
		const body = `{"amount": 1}`
		send := func(key string, age time.Duration) {
			b.deliver(onceward.Message{MessageID: key, Timestamp: time.Now().Add(-age), Body: []byte(body)})
		}
		send("young", time.Hour)
		b.send("undated")
		b.awaitAcks(2)
		send("young", 2*oneDay) // its key is still there, so it is a plain duplicate
		send("old", 2*oneDay)
		b.awaitAcks(4)
		w.wantEffects("young", "undated")
		kept := p.get(credits.ID("", "young"))
		w.equal("the kept message", []any{string(kept.Payload), kept.Message.MessageID, kept.Duplicates}, []any{body, "young", 1})

		page, err := p.List(w.ctx, onceward.Filter{Status: onceward.Failed})
		if w.must(err); len(page.Jobs) != 1 {
			w.Fatalf("%d failed jobs", len(page.Jobs))
		}
		w.mentions(page.Jobs[0].Error, "cannot be shown to be new")
		_, err = p.Retry(w.ctx, page.Jobs[0].ID)
		w.must(err)
		w.awaitNoneDue()
		w.wantEffects("young", "undated", "old")
		w.wantExactStats(p)
	})
}

func TestThreeProcessesPurgeABacklogUnderLoad(t *testing.T) {
	eachDialect(t, func(w *world) {
		old := numbered("old", w.volume(100, 2500))
		p, _, b := w.consuming(settings{}, func(context.Context, *job) error { return nil })
		p.start()
		b.send(old...)
		b.awaitAcks(len(old))
		p.stop()
		w.backdate("jobs", 2*oneDay, "created_at", "finished_at")

		var credits jobType
		var all []*process
		for range 3 {
			p, credits, b = w.consuming(settings{}, apply, onceward.KeepKeys(oneDay))
			all = append(all, p)
		}
		for _, p := range all {
			p.start()
		}
		// Late copies count themselves on the very rows that are being removed, or run again if those are
		// gone. A row that a copy has locked is left for a later pass.
		const copies = 50
		var live []string
		w.eventually("the backlog to go", func() bool {
			keys := numbered(fmt.Sprint("live", len(live)), 10)
			credits.submitAll(keys...)
			if live = append(live, keys...); len(live) <= copies {
				b.send(old[len(live)-10 : len(live)]...)
			}
			return w.number("SELECT count(*) FROM "+w.table("jobs")+" WHERE key LIKE 'old%'") <= copies
		})
		b.awaitAcks(min(len(live), copies))
		w.awaitNoneDue()
		w.equal("live jobs applied", w.number("SELECT count(*) FROM effects WHERE key LIKE 'live%'"), len(live))
		for _, p := range all {
			p.stop()
		}
		w.wantExactStats(p)
		for _, p := range all {
			if log := p.log.String(); strings.Contains(log, "deadlock") {
				w.Error(log)
			}
		}
	})
}
