package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward"
)

// How many causes the first page and the errors page show.
const leadingCauses, maxCauses = 3, 200

// span is a stretch of time that the charts can show.
type span struct {
	Name   string
	Length time.Duration
}

var spans = []span{{"1h", time.Hour}, {"6h", 6 * time.Hour}, {"24h", 24 * time.Hour}}

type overviewPage struct {
	Total  onceward.TypeStats
	Types  []typeRow
	Causes causeList
	Span   span
	Spans  []span
	Charts []chart
	// System is nil for a caller who may not see it.
	System *onceward.System
}

type typeRow struct {
	onceward.TypeStats
	Notes     []string
	OldestDue time.Time
}

func (v *visit) overview() error {
	chosen := max(0, slices.IndexFunc(spans, func(s span) bool { return s.Name == v.query.Get("span") }))
	p := overviewPage{Total: total(v.stats.Types, ""), Causes: v.causeList(leadingCauses), Span: spans[chosen], Spans: spans}
	minutes, err := v.app.History(v.ctx, v.caller.Scope(), p.Span.Length)
	if err != nil {
		return err
	}
	p.Charts = charts(minutes)
	var system onceward.System
	types := map[string]onceward.TypeStats{}
	if v.caller.MayOperateShared() {
		if system, err = v.app.System(v.ctx); err != nil {
			return err
		}
		p.System = &system
		for name := range v.cfg.Types {
			types[name] = onceward.TypeStats{Type: name}
		}
	}
	for _, t := range v.stats.Types {
		types[t.Type] = t
	}
	for _, name := range slices.Sorted(maps.Keys(types)) {
		p.Types = append(p.Types, typeRow{types[name], v.notes(v.cfg.Types[name]), system.OldestDue[name]})
	}
	return v.show("overview", p)
}

func (v *visit) notes(info TypeInfo) (notes []string) {
	if info.MaxRunning > 0 {
		notes = append(notes, fmt.Sprintf("%d at a time", info.MaxRunning))
	}
	if info.Rate > 0 {
		notes = append(notes, fmt.Sprintf("%d per %s", info.Rate, period(info.Per)))
	}
	for _, s := range info.Schedules {
		switch {
		case !v.caller.MaySee(s.Tenant):
		case s.Cron != "":
			notes = append(notes, "cron "+s.Cron+" "+cmp.Or(s.Zone, "UTC"))
		default:
			notes = append(notes, "every "+period(s.Every))
		}
	}
	return notes
}

// total sums the counts of one type, or of all if it is "".
func total(types []onceward.TypeStats, only string) (sum onceward.TypeStats) {
	for _, t := range types {
		if only == "" || only == t.Type {
			sum.Pending += t.Pending
			sum.Retrying += t.Retrying
			sum.Completed += t.Completed
			sum.Failed += t.Failed
			sum.Cancelled += t.Cancelled
			sum.Duplicates += t.Duplicates
			sum.Conflicts += t.Conflicts
		}
	}
	return sum
}

// causeList is the commonest causes of failure.
type causeList struct {
	Rows     []causeRow
	More     int64
	MayPause bool
}

type causeRow struct {
	onceward.ErrorGroup
	Paused bool
}

func (v *visit) causeList(limit int) causeList {
	shown := v.stats.Errors[:min(limit, len(v.stats.Errors))]
	list := causeList{More: int64(len(v.stats.Errors) - len(shown)), MayPause: v.caller.MayOperateShared()}
	for _, g := range shown {
		list.Rows = append(list.Rows, causeRow{g, v.paused(g.Type)})
	}
	return list
}

func (v *visit) paused(typ string) bool {
	return slices.ContainsFunc(v.stats.Types, func(t onceward.TypeStats) bool { return t.Type == typ && t.Paused })
}

func (v *visit) causes() error { return v.show("errors", v.causeList(maxCauses)) }
