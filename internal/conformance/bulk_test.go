package conformance_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

func (w *world) wantMoved(act func(context.Context, onceward.Bulk) (int, error), b onceward.Bulk, want int) {
	w.Helper()
	got, err := act(w.ctx, b)
	w.must(err)
	w.equal("jobs moved", got, want)
}

func TestRacingReplaysApplyEachJobOnce(t *testing.T) {
	eachDialect(t, func(w *world) {
		var mended atomic.Bool
		p := w.open()
		credits := p.handle("credit", then(func(context.Context, *job) error {
			if mended.Load() {
				return nil
			}
			return onceward.Permanent(errDeclined)
		}))
		p.start()
		keys := numbered("k", w.volume(20, 600))
		credits.submitAll(keys...)
		credits.submitItems(item{Key: "foreign", Tenant: "acme"})
		w.awaitNoneDue()
		mended.Store(true)

		var progress []int
		w.wantMoved(p.RetryAll, onceward.Bulk{DryRun: true, Progress: func(n int) { progress = append(progress, n) }}, len(keys))
		w.equal("progress", progress, slices.Compact([]int{min(500, len(keys)), len(keys)}))
		w.equal("failed after a dry run", p.statsOf("", "credit").Failed, int64(len(keys)))

		operators := []*process{p, w.open()}
		race(2, func(i int) {
			if _, err := operators[i].RetryAll(w.ctx, onceward.Bulk{}); err != nil {
				w.Error(err)
			}
		})
		w.awaitNoneDue()
		w.wantEffects(keys...)
		w.wantExactStats(p)
	})
}

func TestBulkActionsKeepToTheirStatuses(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		p.handle("other", byKey).submitItems(item{Key: "k", RunAt: time.Now().Add(time.Hour)})
		credits := p.handle("credit", byKey)
		p.start()
		p.oneOfEach(credits)
		p.stop()
		only := func(status onceward.Status) onceward.Bulk {
			return onceward.Bulk{Filter: onceward.Filter{Type: "credit", Status: status}}
		}
		w.wantMoved(p.RetryAll, only(""), 2)
		w.wantMoved(p.CancelAll, only(onceward.Pending), 1)
		w.wantMoved(p.CancelAll, only(""), 2)
		w.equal("cancelled", w.storedKeys("credit", "status = 'cancelled'"), "cancelled failed pending retrying")
		w.wantMoved(p.RetryAll, only(""), 0)
		w.wantMoved(p.RetryAll, only(onceward.Cancelled), 4)
		_, err := p.RetryAll(w.ctx, only(onceward.Completed))
		w.wantError(err, onceward.ErrState)
		_, err = p.CancelAll(w.ctx, only("bogus"))
		w.wantError(err, onceward.ErrInvalid)
		w.equal("the other type", p.statsOf("", "other").Pending, int64(1))
		w.wantExactStats(p)
	})
}

func TestADryRunCountsWhatWouldMove(t *testing.T) {
	eachDialect(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", byKey)
		p.start()
		credits.submitItems(item{Key: "failed-0", OrderKey: "k"}, item{Key: "failed-1", OrderKey: "k"})
		w.awaitNoneDue()
		p.stop()
		w.wantMoved(p.RetryAll, onceward.Bulk{}, 2)
		// The second now waits for the first, and cannot be hurried.
		w.wantMoved(p.RetryAll, onceward.Bulk{DryRun: true}, 1)
		w.wantMoved(p.RetryAll, onceward.Bulk{}, 1)
	})
}

func TestCancellingAWholeLineLetsNoneOfItRun(t *testing.T) {
	eachDialect(t, func(w *world) {
		p := w.open()
		credits, debits := p.handle("credit", byKey), p.handle("debit", byKey)
		line := inLine(numbered("a", w.volume(10, 520))...)
		line[0].Key = "retrying"
		p.start()
		p.awaitRetrying(credits.submitItems(line...)[0])
		w.wantMoved(p.CancelAll, onceward.Bulk{Filter: onceward.Filter{Type: "credit"}, Progress: func(int) { p.awaitLooks(debits) }}, len(line))
		w.equal("runs", credits.runs.total(), 1)
		w.awaitNoneDue()
	})
}

func TestAReplayedLineKeepsItsOrder(t *testing.T) {
	eachDialect(t, func(w *world) {
		p, order := w.open(), newRunOrder()
		keys := numbered("a", 10)
		p.handle("credit", order.watch(w, apply)).joinLine(keys...)
		w.wantMoved(p.CancelAll, onceward.Bulk{}, len(keys))
		w.awaitNoneDue()
		w.wantMoved(p.RetryAll, onceward.Bulk{Filter: onceward.Filter{Status: onceward.Cancelled}}, len(keys))
		p.start()
		w.awaitNoneDue()
		w.equal("runs", order.of("a"), keys)
	})
}

func TestARetryCanCorrectThePayload(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", then(func(_ context.Context, j *job) error {
			if j.Payload.Amount < 3 {
				return onceward.Permanent(errDeclined)
			}
			return nil
		}), onceward.Validate(func(body []byte) error {
			if len(body) == 0 {
				return errDeclined
			}
			return nil
		}))
		p.start()
		id := credits.submit("k")
		p.ends(id, onceward.Failed, 1)
		_, err := p.RetryWith(w.ctx, id, nil)
		w.wantError(err, onceward.ErrRejected)
		_, err = p.RetryWith(w.ctx, id, make([]byte, p.MaxPayload()+1))
		w.wantError(err, onceward.ErrTooLarge)
		for _, payload := range []string{`{"amount":2}`, `{"amount":3}`} {
			_, err = p.RetryWith(w.ctx, id, []byte(payload))
			w.must(err)
			p.wait(id)
		}
		r := p.ends(id, onceward.Completed, 3)
		w.equal("payloads", []string{string(r.Original), string(r.Payload)}, []string{`{"amount":1}`, `{"amount":3}`})
		w.equal("the amount applied", w.number("SELECT sum(amount) FROM effects"), 3)
		for amount, want := range map[int]error{1: nil, 3: nil, 4: onceward.ErrConflict} {
			_, err := credits.Submit(w.ctx, "k", credit{amount})
			w.wantError(err, want)
		}
		_, err = p.RetryWith(w.ctx, id, []byte(`{"amount":5}`))
		w.wantError(err, onceward.ErrState)
	})
}
