package conformance_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

func TestGetFollowsAJobThroughItsLife(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", func(_ context.Context, j *job) error {
			if j.SetResult(j.Attempt); j.Attempt == 1 {
				return errDeclined
			}
			return nil
		})
		_, err := p.Get(w.ctx, credits.ID("t", "a"))
		w.wantError(err, onceward.ErrNotFound)
		receipts, err := credits.SubmitAll(w.ctx, item{Tenant: "t", Key: "a", Payload: credit{7}})
		w.must(err)
		id, created := receipts[0].ID, receipts[0].CreatedAt
		want := onceward.Record{
			ID: id, Tenant: "t", Type: "credit", Key: "a", Status: onceward.Pending,
			Payload: []byte(`{"amount":7}`), CreatedAt: created, RunAt: created,
		}
		w.equal("pending", *p.get(id), want)

		p.start()
		got := p.ends(id, onceward.Completed, 2)
		failedAt := got.Failures[0].At
		want.Status, want.Attempts, want.Result, want.RunAt, want.FinishedAt = onceward.Completed, 2, []byte("2"), time.Time{}, got.FinishedAt
		want.Failures = []onceward.Failure{{Attempt: 1, At: failedAt, Error: errDeclined.Error()}}
		w.equal("completed", *got, want)
		w.equal("times in order", slices.IsSortedFunc([]time.Time{created, failedAt, got.FinishedAt, time.Now()}, time.Time.Compare), true)
	})
}

// list pages through a filter.
func (p *process) list(f onceward.Filter) (jobs []*onceward.Record) {
	p.w.Helper()
	for {
		page, err := p.List(p.w.ctx, f)
		p.w.must(err)
		if f.Limit > 0 && len(page.Jobs) > f.Limit {
			p.w.Fatalf("a page of %d jobs, for a limit of %d", len(page.Jobs), f.Limit)
		}
		if jobs, f.Cursor = append(jobs, page.Jobs...), page.Next; f.Cursor == "" {
			return jobs
		}
	}
}

func TestListFilters(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits, refunds := p.handle("credit", apply), p.handle("refund", apply)
		credits.submit("a")
		refunds.submit("a")
		_, err := p.Cancel(w.ctx, credits.submit("b"))
		w.must(err)
		_, err = credits.SubmitAll(w.ctx, item{Tenant: "t", Key: "c"})
		w.must(err)
		for f, want := range map[onceward.Filter]string{
			{}:                                     "credit/b refund/a credit/a",
			{Limit: 1}:                             "credit/b refund/a credit/a",
			{Type: "credit"}:                       "credit/b credit/a",
			{Status: onceward.Pending}:             "refund/a credit/a",
			{Status: onceward.Cancelled}:           "credit/b",
			{Key: "a", Limit: 1}:                   "refund/a credit/a",
			{Key: "a", Type: "refund"}:             "refund/a",
			{Key: "a", Status: onceward.Cancelled}: "",
			{Key: "c"}:                             "",
			{Tenant: "t"}:                          "credit/c",
			{Tenant: "nobody"}:                     "",
			{Type: "%"}:                            "",
		} {
			var got []string
			for _, r := range p.list(f) {
				got = append(got, r.Type+"/"+r.Key)
			}
			if strings.Join(got, " ") != want {
				w.Errorf("%+v lists %q, want %q", f, got, want)
			}
		}
	})
}

func TestListPagesThroughEqualTimestamps(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", apply)
		keys := numbered("k", 40)
		for _, id := range credits.submitAll(keys...)[:5] {
			_, err := p.Cancel(w.ctx, id)
			w.must(err)
		}
		// Jobs from different processes can share a microsecond.
		w.exec("UPDATE " + w.table("jobs") + " SET created_at = (SELECT min(created_at) FROM " + w.table("jobs") + ")")
		first, err := p.List(w.ctx, onceward.Filter{Limit: 7})
		w.must(err)
		credits.submit("newer than the cursor")
		var got []string
		for _, r := range append(first.Jobs, p.list(onceward.Filter{Limit: 7, Cursor: first.Next})...) {
			got = append(got, r.Key)
		}
		w.equal("keys", slices.Sorted(slices.Values(got)), keys)
	})
}

func TestListRefusesBadFilters(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		id := p.handle("credit", apply).submit("a").String()
		for _, f := range []onceward.Filter{
			{Cursor: "next"}, {Cursor: "1."}, {Cursor: "-1." + id}, {Cursor: "0." + id}, {Cursor: "9223372036854775807." + id},
			{Limit: -1}, {Limit: 1001}, {Status: "done"}, {Tenant: "\x00"}, {Type: "\xff"}, {Key: strings.Repeat("k", 256)},
		} {
			_, err := p.List(w.ctx, f)
			w.wantError(err, onceward.ErrInvalid)
		}
	})
}

func TestWaitSeesAnotherProcess(t *testing.T) {
	each(t, func(w *world) {
		client, worker := w.open(), w.open()
		credits := onceward.Declare[credit](client.App, "credit")
		client.start(onceward.Work) // it has no handler, and must leave the job alone
		_, err := client.Wait(w.ctx, credits.ID("", "a"))
		w.wantError(err, onceward.ErrNotFound)
		r, err := credits.Submit(w.ctx, "a", credit{1})
		w.must(err)
		w.eventually("Wait to give up with the last state", func() bool {
			brief, cancel := context.WithTimeout(w.ctx, 300*time.Millisecond)
			defer cancel()
			last, err := client.Wait(brief, r.ID)
			w.wantError(err, context.DeadlineExceeded)
			return last != nil && last.Status == onceward.Pending
		})
		worker.handle("credit", apply)
		worker.start()
		client.completes(r.ID)
		w.wantEffects("a")
	})
}
