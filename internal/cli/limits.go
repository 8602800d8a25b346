package cli

import (
	"cmp"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/calendar"
	"github.com/onceward/onceward/internal/config"
)

// limits and schedules are those of the config file: the database does not hold them.
type limits struct {
	MaxRunning  int    `json:"max_running,omitzero"`
	Rate        int    `json:"rate,omitzero"`
	RatePer     string `json:"rate_per,omitzero"`
	Concurrency int    `json:"concurrency,omitzero"`
}

func limitsOf(h config.Handler) limits {
	l := limits{MaxRunning: h.MaxRunning, Rate: h.Rate, Concurrency: h.Concurrency}
	if l.Rate > 0 {
		l.RatePer = period(h.RatePer)
	}
	return l
}

func (l limits) String() string {
	var parts []string
	if l.MaxRunning > 0 {
		parts = append(parts, number(l.MaxRunning)+" at once")
	}
	if l.Rate > 0 {
		parts = append(parts, number(l.Rate)+" per "+l.RatePer)
	}
	if l.Concurrency > 0 {
		parts = append(parts, number(l.Concurrency)+" in each process")
	}
	return strings.Join(parts, ", ")
}

type scheduleStatus struct {
	Name    string    `json:"name"`
	Type    string    `json:"type"`
	Tenant  string    `json:"tenant"`
	When    string    `json:"when"`
	CatchUp bool      `json:"catch_up"`
	Next    time.Time `json:"next,omitzero"`
}

func (s *Session) schedules() (all []scheduleStatus) {
	for _, h := range s.Config.Handlers {
		for _, declared := range h.Schedules {
			if sched := declared.Schedule; s.Tenant == onceward.AllTenants || s.Tenant == sched.Tenant {
				all = append(all, statusOf(h.Name, sched))
			}
		}
	}
	return all
}

func statusOf(typ string, sched onceward.Schedule) scheduleStatus {
	st := scheduleStatus{
		Name: cmp.Or(sched.Name, typ), Type: typ, Tenant: sched.Tenant, CatchUp: sched.CatchUp,
		When: sched.Cron + " in " + cmp.Or(sched.Zone, "UTC"),
	}
	if sched.Every > 0 {
		st.When = "every " + period(sched.Every)
	}
	if next, err := calendar.Parse(sched.Cron, sched.Zone, sched.Every); err == nil {
		st.Next = next(time.Now()).UTC()
	}
	return st
}

func (s *Session) printSchedules(schedules []scheduleStatus) {
	if len(schedules) == 0 {
		return
	}
	t := newTable("SCHEDULE", "TYPE", "TENANT?", "WHEN", "MISSED TICKS", "NEXT TICK")
	for _, sched := range schedules {
		missed := "skipped"
		if sched.CatchUp {
			missed = "run"
		}
		t.add(sched.Name, sched.Type, sched.Tenant, sched.When, missed, stamp(sched.Next))
	}
	s.Say("")
	t.print(s.Terminal)
}
