package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// Stats are exact counts of a tenant's jobs, or of everyone's.
type Stats struct {
	// Types are in order of name. Messages that matched no type are under "".
	Types []TypeStats
	// Errors are the causes for which jobs are now retrying or failed, the commonest first.
	Errors []ErrorGroup
}

// TypeStats counts one type's jobs.
type TypeStats struct {
	Type string
	// How many jobs have each status now.
	Pending, Retrying, Completed, Failed, Cancelled int64
	// How many of each there have ever been.
	Duplicates, Conflicts int64
	Paused                bool
}

// ErrorGroup counts the jobs of a type whose latest errors differ only in numbers and ids.
type ErrorGroup struct {
	Type string
	// Cause is the error with "#" for each part that varies. A Filter can select by it.
	Cause            string
	Retrying, Failed int64
}

// readCounts is the statement that reads the totals, or the minutes from since on.
func readCounts(tenant string, since Instant, each func(counter, int64)) Stmt {
	until := endOfTime
	if since == dawn {
		until = dawn
	}
	return Stmt{Op: OpCounts, Args: []any{tenant, since, until}, Scan: scanCount(each)}
}

// Stats counts jobs.
func (e *Engine) Stats(ctx context.Context, tenant string) (Stats, error) {
	if err := checkName("tenant", tenant); err != nil {
		return Stats{}, err
	}
	types, groups, paused := map[string]*TypeStats{}, map[ErrorGroup]ErrorGroup{}, map[string]bool{}
	of := func(typ string) *TypeStats {
		types[typ] = cmp.Or(types[typ], &TypeStats{Type: typ})
		return types[typ]
	}
	err := e.exec(ctx, Read, pausedTypes(paused), readCounts(tenant, dawn, func(k counter, n int64) {
		of(k.typ).add(k.metric, n)
		key := ErrorGroup{Type: k.typ, Cause: k.cause}
		g := cmp.Or(groups[key], key)
		switch Status(k.metric) {
		case Retrying:
			g.Retrying += n
		case Failed:
			g.Failed += n
		}
		groups[key] = g
	}))
	if err != nil {
		return Stats{}, e.unavailable(err)
	}
	for typ := range paused {
		if tenant == "" || tenant == AllTenants || types[typ] != nil {
			of(typ).Paused = true
		}
	}
	failing := filter(sortedKeys(groups, func(a, b ErrorGroup) int {
		a, b = groups[a], groups[b]
		return cmp.Or(cmp.Compare(b.Retrying+b.Failed, a.Retrying+a.Failed), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Cause, b.Cause))
	}), func(key ErrorGroup) bool { return key.Cause != "" && groups[key] != key })
	return Stats{
		Types:  column(sortedKeys(types, cmp.Compare), func(typ string) TypeStats { return *types[typ] }),
		Errors: column(failing, func(key ErrorGroup) ErrorGroup { return groups[key] }),
	}, nil
}

func (s *TypeStats) add(metric string, n int64) {
	switch metric {
	case string(Pending):
		s.Pending += n
	case string(Retrying):
		s.Retrying += n
	case string(Completed):
		s.Completed += n
	case metricPurged:
		s.Completed -= n
	case string(Failed):
		s.Failed += n
	case string(Cancelled):
		s.Cancelled += n
	case metricDuplicates:
		s.Duplicates += n
	case metricConflicts:
		s.Conflicts += n
	}
}

// Tenants lists, in order, those that have had a job.
func (e *Engine) Tenants(ctx context.Context) ([]string, error) {
	ranges, err := e.ranges(ctx, Filter{Tenant: AllTenants}, []Status{Pending})
	tenants := column(ranges, func(r jobRange) string { return r.tenant })
	slices.Sort(tenants)
	return slices.Compact(tenants), e.unavailable(err)
}

// Minute is what happened in one minute.
type Minute struct {
	Start                                      time.Time
	Completed, Failures, Duplicates, Conflicts int64
	// Backlog is the jobs that were pending or retrying at its end.
	Backlog int64
}

// History gives the latest minutes, oldest first and ending with the current one.
func (e *Engine) History(ctx context.Context, tenant string, span time.Duration) ([]Minute, error) {
	if err := checkName("tenant", tenant); err != nil {
		return nil, err
	}
	if span < time.Minute || span > history {
		return nil, fmt.Errorf("%w: history reaches back from a minute to %s", ErrInvalid, history)
	}
	minutes := make([]Minute, span/time.Minute)
	first := e.now().minute().add(time.Minute - span.Truncate(time.Minute))
	open := func(k counter) bool { return k.metric == string(Pending) || k.metric == string(Retrying) }
	var backlog int64
	err := e.exec(ctx, Read, readCounts(tenant, dawn, func(k counter, n int64) {
		if open(k) {
			backlog += n
		}
	}), readCounts(tenant, first, func(k counter, n int64) {
		m := &minutes[min(int(k.minute.sub(first)/time.Minute), len(minutes)-1)]
		switch {
		case open(k):
			m.Backlog += n
		case k.metric == string(Completed):
			m.Completed += n
		case k.metric == metricFailures:
			m.Failures += n
		case k.metric == metricDuplicates:
			m.Duplicates += n
		case k.metric == metricConflicts:
			m.Conflicts += n
		}
	}))
	for i := len(minutes) - 1; i >= 0; i-- {
		m := &minutes[i]
		m.Start = first.add(time.Duration(i) * time.Minute).Time()
		m.Backlog, backlog = max(backlog, 0), backlog-m.Backlog
	}
	return minutes, e.unavailable(err)
}

// System is the state of what all tenants share.
type System struct {
	// Processes are those that are running, or have died and not yet been noticed.
	Processes []Process
	// OldestDue has, for each type with a job waiting for a worker, since when one has.
	OldestDue map[string]time.Time
	// Outbox counts the events that the broker has not confirmed, and Refused those among them that it
	// has turned down. Each stops at 100,000.
	Outbox, Refused int64
	// OldestEvent is when the oldest of them was published.
	OldestEvent time.Time
	// Intake counts, up to 100,000, the submissions from SQL that no worker has turned into jobs yet.
	Intake int64
}

// Process is one call of Run.
type Process struct {
	Host              string
	PID               int64
	StartedAt, SeenAt time.Time
	// Jobs counts the stored jobs that it has claimed.
	Jobs int64
}

// System reads the shared state.
func (e *Engine) System(ctx context.Context) (System, error) {
	s := System{OldestDue: map[string]time.Time{}}
	ranges, err := e.ranges(ctx, Filter{Tenant: AllTenants}, []Status{Pending})
	if err != nil {
		return s, e.unavailable(err)
	}
	var oldest Instant
	stmts := []Stmt{
		{Op: OpOutboxSize, Args: []any{int64(100000)}, Scan: scanOne(&s.Outbox, &s.Refused, &oldest, &s.Intake)},
		{Op: OpProcesses, Scan: func(r Row) error {
			var p Process
			var started, seen Instant
			err := r.Scan(&p.Host, &p.PID, &started, &seen, &p.Jobs)
			p.StartedAt, p.SeenAt = started.Time(), seen.Time()
			s.Processes = append(s.Processes, p)
			return err
		}},
	}
	var probes peeks
	seen := map[string]bool{}
	for _, r := range ranges {
		if !seen[r.typ] {
			seen[r.typ] = true
			probes.add(r.typ, e.now(), 0)
		}
	}
	err = e.exec(ctx, Read, append(stmts, probes.stmts(dawn, func(p peek, since Instant) {
		if known, ok := s.OldestDue[p.typ]; !ok || since.Time().Before(known) {
			s.OldestDue[p.typ] = since.Time()
		}
	})...)...)
	s.OldestEvent = oldest.Time()
	return s, e.unavailable(err)
}
