package conformance_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

func (p *process) allStats(tenant string) onceward.Stats {
	p.w.Helper()
	stats, err := p.Stats(p.w.ctx, tenant)
	p.w.must(err)
	return stats
}

func (p *process) statsOf(tenant, typ string) onceward.TypeStats {
	p.w.Helper()
	for _, s := range p.allStats(tenant).Types {
		if s.Type == typ {
			return s
		}
	}
	return onceward.TypeStats{}
}

// wantExactStats compares Stats with a count of the jobs table, which must be at rest.
func (w *world) wantExactStats(p *process) {
	w.Helper()
	var got []string
	note := func(n int64, what ...any) {
		if n != 0 {
			got = append(got, fmt.Sprintf("%s|%s|%s|%d", append(what, n)...))
		}
	}
	stats := p.allStats(onceward.AllTenants)
	for _, s := range stats.Types {
		for status, n := range map[string]int64{
			"pending": s.Pending, "retrying": s.Retrying, "completed": s.Completed, "failed": s.Failed, "cancelled": s.Cancelled,
		} {
			note(n, s.Type, status, "")
		}
	}
	for _, g := range stats.Errors {
		note(g.Retrying, g.Type, "retrying", g.Cause)
		note(g.Failed, g.Type, "failed", g.Cause)
	}
	want := w.texts(`SELECT type || '|' || status || '||' || count(*) FROM ` + w.table("jobs") + ` GROUP BY type, status
		UNION ALL SELECT type || '|' || status || '|' || cause || '|' || count(*) FROM ` + w.table("jobs") + `
		WHERE cause <> '' GROUP BY type, status, cause`)
	slices.Sort(got)
	slices.Sort(want)
	w.equal("Stats", got, want)
}

func (p *process) listedKeys(f onceward.Filter) (keys []string) {
	p.w.Helper()
	page, err := p.List(p.w.ctx, f)
	p.w.must(err)
	for _, r := range page.Jobs {
		keys = append(keys, r.Key)
	}
	return keys
}

func TestStatsAndHistoryAreTheSameBeforeAndAfterFolding(t *testing.T) {
	each(t, func(w *world) {
		p, credits, b := w.consuming(settings{}, byKey)
		p.start()
		p.oneOfEach(credits)
		p.completes(credits.submitItems(item{Key: "completed", Tenant: "acme"})...)
		b.send("completed", "completed")
		b.deliver(onceward.Message{MessageID: "completed", Body: []byte(`{"amount":2}`)})
		b.awaitAcks(3)
		_, err := credits.Submit(w.ctx, "completed", credit{3})
		w.wantError(err, onceward.ErrConflict)

		check := func() {
			want := onceward.TypeStats{Type: "credit", Pending: 1, Retrying: 1, Completed: 1, Failed: 2, Cancelled: 1, Duplicates: 2, Conflicts: 2}
			w.equal("the default tenant", p.statsOf("", "credit"), want)
			want.Completed++
			w.equal("all tenants", p.statsOf(onceward.AllTenants, "credit"), want)
			w.equal("acme", p.allStats("acme").Types, []onceward.TypeStats{{Type: "credit", Completed: 1}})
			w.equal("acme's errors", len(p.allStats("acme").Errors), 0)
			w.equal("a stranger's types", len(p.allStats("stranger").Types), 0)
			w.wantExactStats(p)

			minutes, err := p.History(w.ctx, "", 10*time.Minute)
			w.must(err)
			var sum onceward.Minute
			for i, m := range minutes {
				w.equal("a minute's start", m.Start.Sub(minutes[0].Start), time.Duration(i)*time.Minute)
				sum.Completed, sum.Failures = sum.Completed+m.Completed, sum.Failures+m.Failures
				sum.Duplicates, sum.Conflicts = sum.Duplicates+m.Duplicates, sum.Conflicts+m.Conflicts
			}
			w.equal("the history", sum, onceward.Minute{Completed: 1, Failures: 3, Duplicates: 2, Conflicts: 2})
			w.equal("the backlog", []int64{minutes[0].Backlog, minutes[9].Backlog}, []int64{0, 2})
		}
		check()
		p.restart()
		w.eventually("the log to be folded", func() bool { return w.count("count_log") == 0 })
		check()
		for _, span := range []time.Duration{time.Second, 25 * time.Hour} {
			_, err := p.History(w.ctx, "", span)
			w.wantError(err, onceward.ErrInvalid)
		}
	})
}

func TestTotalsOutliveTheHistory(t *testing.T) {
	eachDialect(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", apply)
		credits.submitItems(item{Key: "old", RunAt: time.Now().Add(time.Hour)})
		w.backdate("count_log", 2*oneDay, "at")
		p.start()
		w.eventually("the log to be folded", func() bool { return w.count("count_log") == 0 })
		w.equal("rows of counts", w.count("counts"), 1)
		w.wantExactStats(p)
		minutes, err := p.History(w.ctx, "", oneDay)
		w.must(err)
		w.equal("the backlog a day ago", minutes[0].Backlog, int64(1))
	})
}

func TestAnErrorGroupSelectsItsJobs(t *testing.T) {
	eachDialect(t, func(w *world) {
		reasons := map[string]string{
			"a": "account 17 is closed", "b": "account 4f1c-99 is closed\nat line 3", "c": "account 2 is closed",
			"d": "the bank answered 503", "e": "the bank answered 503", "f": "the bank answered 401", "g": "100% of 'it'_\\",
		}
		p := w.open()
		credits := p.handle("credit", func(_ context.Context, j *job) error {
			return onceward.RetryAfter(fmt.Errorf("%s", reasons[j.Key]), time.Hour)
		})
		p.start()
		for _, id := range credits.submitAll("a", "b", "c", "d", "e", "f", "g") {
			p.awaitRetrying(id)
		}
		var got []string
		for _, g := range p.allStats("").Errors {
			got = append(got, fmt.Sprint(g.Cause, " ", g.Retrying, p.listedKeys(onceward.Filter{Type: g.Type, Error: g.Cause})))
		}
		w.equal("groups", got, []string{
			"account # is closed 3 [c b a]", "the bank answered 503 2 [e d]", "#% of 'it'_\\ 1 [g]", "the bank answered 401 1 [f]",
		})
		w.equal("by a part of the text", p.listedKeys(onceward.Filter{Error: "4f1c"}), []string{"b"})
		w.equal("by a wildcard of LIKE", p.listedKeys(onceward.Filter{Error: "%"}), []string{"g"})

		_, err := p.CancelAll(w.ctx, onceward.Bulk{Filter: onceward.Filter{Error: "account # is closed"}})
		w.must(err)
		w.equal("groups left", len(p.allStats("").Errors), 3)
		w.wantExactStats(p)
	})
}

func TestListsAreBoundedByTimeAndTenant(t *testing.T) {
	eachDialect(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", apply)
		var at []time.Time
		for _, it := range []item{{Key: "a"}, {Key: "b", Tenant: "acme"}, {Key: "c"}, {Key: "d", Tenant: "zeta"}} {
			at = append(at, p.get(credits.submitItems(it)[0]).CreatedAt)
		}
		const all = onceward.AllTenants
		for want, f := range map[string]onceward.Filter{
			"[d c b a]": {Tenant: all, Since: time.Unix(-1, 0), Until: time.Date(20000, 1, 1, 0, 0, 0, 0, time.UTC)},
			"[c a]":     {},
			"[d c b]":   {Tenant: all, Since: at[1]},
			"[b a]":     {Tenant: all, Until: at[2]},
			"[c]":       {Since: at[1], Until: at[3]},
			"[d]":       {Tenant: all, Key: "d"},
			"[]":        {Tenant: all, Key: "d", Until: at[3]},
		} {
			w.equal(fmt.Sprintf("%+v", f), fmt.Sprint(p.listedKeys(f)), want)
		}
	})
}

func TestSystemShowsProcessesBacklogAndOutbox(t *testing.T) {
	each(t, func(w *world) {
		began := time.Now().Add(-time.Millisecond)
		p, started, release := w.open(), w.latch(), w.latch()
		system := func() onceward.System {
			s, err := p.System(w.ctx)
			w.must(err)
			return s
		}
		w.equal("an empty system", system(), onceward.System{OldestDue: map[string]time.Time{}})

		p.handle("credit", func(context.Context, *job) error { started.open(); release.pass(); return nil }).submit("running")
		for name, runAt := range map[string]time.Time{"unhandled": {}, "later": began.Add(time.Hour)} {
			_, err := onceward.Declare[credit](p.App, name).SubmitAll(w.ctx, item{Key: "k", Tenant: "acme", RunAt: runAt})
			w.must(err)
		}
		w.must(p.publishInLine("a-0", "a-1", "b-0").commit())
		p.start()
		started.await("the run")
		s := system()
		w.equal("the system", []any{len(s.Processes), s.Outbox, s.Refused, len(s.OldestDue)}, []any{1, int64(3), int64(0), 1})
		w.equal("the process", []int64{s.Processes[0].PID, s.Processes[0].Jobs}, []int64{int64(os.Getpid()), 1})
		for _, at := range []time.Time{s.OldestDue["unhandled"], s.OldestEvent, s.Processes[0].StartedAt, s.Processes[0].SeenAt} {
			if at.Before(began) || at.After(time.Now()) {
				w.Errorf("the time %s lies outside the test: %+v", at, s)
			}
		}

		first, err := p.Outbox(w.ctx, 0, 2)
		w.must(err)
		rest, err := p.Outbox(w.ctx, first[1].Seq, 2)
		w.must(err)
		w.equal("the outbox", []any{first[0].MessageID, first[1].MessageID, rest[0].MessageID, len(rest)}, []any{"a-0", "a-1", "b-0", 1})
		_, err = p.Outbox(w.ctx, 0, 0)
		w.wantError(err, onceward.ErrInvalid)
		release.open()
		p.stop()
		w.equal("processes after the stop", len(system().Processes), 0)
	})
}
