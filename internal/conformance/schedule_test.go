package conformance_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

// ticksOf lists the instants of a schedule's effects, in order.
func (w *world) ticksOf(name string) (ticks []time.Time) {
	for _, key := range w.texts("SELECT key FROM effects WHERE key LIKE $1", name+"@%") {
		at, err := time.Parse(time.RFC3339, strings.TrimPrefix(key, name+"@"))
		w.must(err)
		ticks = append(ticks, at)
	}
	slices.SortFunc(ticks, time.Time.Compare)
	return ticks
}

func (w *world) wantEvenTicks(ticks []time.Time, step time.Duration) {
	w.Helper()
	for i := 1; i < len(ticks); i++ {
		if ticks[i].Sub(ticks[i-1]) != step {
			w.Fatalf("the tick after %s is %s", ticks[i-1], ticks[i])
		}
	}
}

func TestProcessesMakeOneJobOfEachTick(t *testing.T) {
	eachDialect(t, func(w *world) {
		began := time.Now()
		var all []*process
		for i := range 3 {
			p := w.open()
			// The payloads differ, as they may during a deploy.
			p.handle("credit", apply).Schedule(onceward.Schedule{Every: time.Second, Tenant: "acme"}, credit{i / 2})
			p.start()
			all = append(all, p)
		}
		w.eventually("three ticks", func() bool { return len(w.ticksOf("credit")) >= 3 })
		for _, p := range all {
			p.stop()
		}
		// A process may have given back an early tick as it stopped.
		last := w.open()
		last.handle("credit", apply)
		last.start()
		w.awaitNoneDue()
		last.stop()
		page, err := all[0].List(w.ctx, onceward.Filter{Tenant: "acme", Status: onceward.Completed})
		w.must(err)
		ticks := w.ticksOf("credit")
		w.equal("the tenant's jobs", len(page.Jobs), len(ticks))
		w.wantEvenTicks(ticks[:3], time.Second)
		if ticks[0].Before(began) || ticks[len(ticks)-1].After(time.Now()) {
			w.Errorf("ticks %v lie outside the run, which began at %s", ticks, began)
		}
	})
}

func TestMissedTicksAreSkippedOrCaughtUp(t *testing.T) {
	eachDialect(t, func(w *world) {
		missed := w.volume(20, 600)
		downtime := time.Duration(missed) * time.Minute
		run := func() *process {
			p := w.open()
			p.handle("credit", apply).
				Schedule(onceward.Schedule{Name: "owed", Cron: "* * * * *", Zone: "Asia/Kathmandu", CatchUp: true}, credit{}).
				Schedule(onceward.Schedule{Name: "fresh", Every: 30 * time.Second}, credit{})
			p.start()
			return p
		}
		began := time.Now()
		p := run()
		w.eventually("the schedules to begin", func() bool { return w.count("schedules") == 2 })
		p.stop()
		w.backdate("schedules", downtime, "last_at")

		p, other := run(), run()
		w.eventually("the missed ticks", func() bool { return len(w.ticksOf("owed")) >= missed && len(w.ticksOf("fresh")) > 0 })
		w.awaitNoneDue()
		p.stop()
		other.stop()
		owed := w.ticksOf("owed")
		w.wantEvenTicks(owed, time.Minute)
		if since := owed[0].Sub(began.Add(-downtime)); since < 0 || since > time.Minute+time.Since(began) {
			w.Errorf("the first tick is %s after the downtime began", since)
		}
		if first := w.ticksOf("fresh")[0]; first.Before(began.Add(-time.Minute)) {
			w.Errorf("the tick of %s was not skipped", first)
		}
	})
}

func TestBadSchedulesAreRefused(t *testing.T) {
	on(t, func(w *world) {
		for want, schedule := range map[string]onceward.Schedule{
			"either":        {Name: "s"},
			"25":            {Name: "s", Cron: "0 25 * * *"},
			"Europe/Pari":   {Name: "s", Cron: "@daily", Zone: "Europe/Pari"},
			"never":         {Name: "s", Cron: "0 0 31 4 *"},
			"limit":         {Name: strings.Repeat("n", 250), Every: time.Hour},
			"tenant":        {Name: "s", Every: time.Hour, Tenant: onceward.AllTenants},
			"two schedules": {Every: time.Minute},
		} {
			p := w.open()
			p.handle("credit", apply).Schedule(onceward.Schedule{Every: time.Hour}, credit{}).Schedule(schedule, credit{})
			w.mentions(p.Check(), want)
		}
	}, onSQLite)
}
