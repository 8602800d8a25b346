package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/view"
)

type status struct {
	Types     []*typeStatus    `json:"types"`
	Schedules []scheduleStatus `json:"schedules"`
	Outbox    outboxStatus     `json:"outbox"`
	Workers   []workerStatus   `json:"workers"`
}

type typeStatus struct {
	view.TypeCounts `json:",inline"`
	Failing         bool      `json:"failing"`
	OldestDue       time.Time `json:"oldest_due,omitzero"`
	Limits          limits    `json:"limits,omitzero"`
}

type outboxStatus struct {
	Unsent  int64     `json:"unsent"`
	Refused int64     `json:"refused"`
	Oldest  time.Time `json:"oldest,omitzero"`
}

// workerStatus is onceward.Process with the names that scripts see.
type workerStatus struct {
	Host      string    `json:"host"`
	PID       int64     `json:"pid"`
	StartedAt time.Time `json:"started_at"`
	SeenAt    time.Time `json:"seen_at"`
	Jobs      int64     `json:"jobs"`
}

// Status prints the state of the whole system.
func (s *Session) Status(ctx context.Context) error {
	stats, err := s.App.Stats(ctx, s.Tenant)
	if err != nil {
		return err
	}
	system, err := s.App.System(ctx)
	if err != nil {
		return err
	}
	st := status{
		Types: s.typeStatuses(stats, system), Schedules: s.schedules(),
		Outbox: outboxStatus{system.Outbox, system.Refused, system.OldestEvent},
	}
	for _, p := range system.Processes {
		if !view.Silent(p) {
			st.Workers = append(st.Workers, workerStatus(p))
		}
	}
	return s.Answer(st, func() {
		s.printTypes(st.Types)
		s.printSchedules(st.Schedules)
		s.printShared(st)
		s.printAdvice(st, stats.Errors)
	})
}

// typeStatuses has the types of the database and of the config, the failing ones first.
func (s *Session) typeStatuses(stats onceward.Stats, system onceward.System) []*typeStatus {
	types := map[string]*typeStatus{}
	for _, t := range stats.Types {
		types[t.Type] = &typeStatus{TypeCounts: view.TypeCounts(t), Failing: t.Retrying+t.Failed > 0}
		if t.Pending+t.Retrying > 0 {
			types[t.Type].OldestDue = system.OldestDue[t.Type]
		}
	}
	for _, h := range s.Config.Handlers {
		types[h.Name] = cmp.Or(types[h.Name], &typeStatus{Type: h.Name})
		types[h.Name].Limits = limitsOf(h)
	}
	return slices.SortedFunc(maps.Values(types), func(a, b *typeStatus) int {
		return cmp.Or(cmp.Compare(b.Retrying+b.Failed, a.Retrying+a.Failed), cmp.Compare(a.Type, b.Type))
	})
}

func (s *Session) printTypes(types []*typeStatus) {
	t := newTable("TYPE", "STATE", ">PENDING", ">RETRYING", ">FAILED", ">COMPLETED", ">CANCELLED", ">DUPLICATES", ">CONFLICTS", ">OLDEST DUE?", "LIMITS?")
	for _, typ := range types {
		var state []string
		if typ.Failing {
			state = append(state, "FAILING")
		}
		if typ.Paused {
			state = append(state, "PAUSED")
		}
		t.add(cmp.Or(typ.Type, noType), cmp.Or(strings.Join(state, ","), "ok"), number(typ.Pending), number(typ.Retrying), number(typ.Failed),
			number(typ.Completed), number(typ.Cancelled), number(typ.Duplicates), number(typ.Conflicts), age(typ.OldestDue), typ.Limits.String())
	}
	t.print(s.Terminal)
}

func (s *Session) printShared(st status) {
	s.Say("")
	if o := st.Outbox; o.Unsent == 0 {
		s.Say("Outbox: empty.")
	} else {
		s.Say("Outbox: %s unsent, %s refused by the broker, the oldest for %s.", Count(o.Unsent, "event"), number(o.Refused), age(o.Oldest))
	}
	if len(st.Workers) == 0 {
		s.Say("Workers: NONE is running.")
		return
	}
	s.Say("")
	t := newTable("WORKER", ">PID", ">UP FOR", ">SILENT FOR", ">JOBS")
	for _, w := range st.Workers {
		t.add(w.Host, strconv.FormatInt(w.PID, 10), age(w.StartedAt), age(w.SeenAt), number(w.Jobs))
	}
	t.print(s.Terminal)
}

// printAdvice ends with what needs attention, and the command to go on with.
func (s *Session) printAdvice(st status, causes []onceward.ErrorGroup) {
	var advice []string
	for _, t := range st.Types {
		name := cmp.Or(t.Type, noType)
		if i := slices.IndexFunc(causes, func(g onceward.ErrorGroup) bool { return g.Type == t.Type }); i >= 0 {
			advice = append(advice, fmt.Sprintf("%s has %s. The commonest cause: %s", name, Count(t.Retrying+t.Failed, "failing job"), causes[i].Cause))
			if !t.Paused && t.Type != "" {
				advice = append(advice, "To hold its jobs until that is fixed: "+s.suggest("pause", t.Type))
			}
		}
		// With no handlers at all, the config is not that of the program which runs the jobs.
		if t.Pending > 0 && t.Type != "" && s.Config.Handlers != nil && s.Config.Handler(t.Type) == nil {
			advice = append(advice, fmt.Sprintf("%s has no handler in this config. Unless another program has one, its jobs wait for ever.", name))
		}
		if t.Paused {
			advice = append(advice, fmt.Sprintf("%s is paused. To go on: %s", name, s.suggest("resume", t.Type)))
		}
	}
	if len(causes) > 0 {
		advice = append(advice, "For every cause, and how to retry: "+s.suggestHere("jobs", "errors"))
	}
	if st.Outbox.Refused > 0 {
		advice = append(advice, "For why the broker refuses events: "+s.suggest("outbox", "list"))
	}
	if advice != nil {
		s.Say("")
	}
	for _, line := range advice {
		s.Say("%s", line)
	}
}
