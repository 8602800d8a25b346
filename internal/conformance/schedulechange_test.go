package conformance_test

import (
	"testing"
	"time"

	"github.com/onceward/onceward"
)

func TestAChangedScheduleOwesOnlyTheTicksOfItsDowntime(t *testing.T) {
	eachDialect(t, func(w *world) {
		runAt := func(now time.Time, cron string) *process {
			var s settings
			s.Now = func() time.Time { return now }
			p := w.open(s)
			p.handle("credit", apply).Schedule(onceward.Schedule{Name: "report", Cron: cron, CatchUp: true}, credit{})
			p.start()
			return p
		}
		record := func() string { return w.texts("SELECT cast(last_at AS text) FROM " + w.table("schedules"))[0] }
		began := time.Date(2030, 3, 1, 12, 30, 0, 0, time.UTC)
		p := runAt(began, "@yearly")
		w.eventually("the schedule to begin", func() bool { return w.count("schedules") == 1 })
		p.stop()

		first, later := record(), began.AddDate(0, 0, 6)
		p = runAt(later, "@yearly")
		w.eventually("a record that nothing is owed", func() bool { return record() != first })
		p.stop()

		runAt(later.Add(time.Hour), "@hourly")
		w.eventually("the missed tick", func() bool { return len(w.ticksOf("report")) > 0 })
		w.awaitNoneDue()
		w.wantEffects("report@2030-03-07T13:00:00Z")
	})
}
