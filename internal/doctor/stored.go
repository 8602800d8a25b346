package doctor

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service"
)

// stuckAfter is far longer than a working dispatcher leaves an event waiting.
const stuckAfter = time.Minute

// stored looks for work in the database that is not moving.
func (e *exam) stored(ctx context.Context) error {
	s, err := service.Attach(ctx, e.cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	stats, err := s.App.Stats(ctx, onceward.AllTenants)
	if err != nil {
		return err
	}
	system, err := s.App.System(ctx)
	if err != nil {
		return err
	}
	e.types(stats.Types)
	e.outbox(system)
	if len(system.Processes) == 0 && len(system.OldestDue) > 0 {
		e.add(Warning, "workers", `Start "onceward serve".`, "Jobs are due, and no worker is running.")
	}
	return nil
}

func (e *exam) types(types []onceward.TypeStats) {
	before := len(e.findings)
	for _, t := range types {
		handled := slices.ContainsFunc(e.cfg.Handlers, func(h config.Handler) bool { return h.Name == t.Type })
		if open := t.Pending + t.Retrying + t.Failed; open > 0 && !handled && t.Type != "" {
			e.add(Warning, "jobs", `Unless another program handles the type, add its handler, or end the jobs with "onceward jobs cancel --type".`,
				"%q has no handler in this config, and has unfinished jobs: %d.", t.Type, open)
		} else if t.Retrying+t.Failed > 0 {
			e.add(Warning, "jobs", `"onceward jobs errors" has the causes.`, "The type %q has failing jobs: %d.", t.Type, t.Retrying+t.Failed)
		}
		if t.Paused {
			e.add(Warning, "jobs", `When its jobs should run again, use "onceward resume".`, "%q is paused.", t.Type)
		}
	}
	if len(e.findings) == before {
		e.add(OK, "jobs", "", "Every unfinished job has a handler, none is failing, and no type is paused.")
	}
}

func (e *exam) outbox(s onceward.System) {
	switch age := time.Since(s.OldestEvent).Round(time.Second); {
	case s.Refused > 0:
		e.add(Problem, "outbox", `"onceward outbox list" says why. Create the exchange or queue, or use "onceward outbox discard".`,
			"The broker refuses %d of %d unsent events.", s.Refused, s.Outbox)
	case s.Outbox > 0 && age > stuckAfter:
		e.add(Problem, "outbox", "Run serve with a broker and the dispatcher role, and look for a memory or disk alarm on the broker.",
			"The oldest of %d unsent events has waited %s.", s.Outbox, age)
	default:
		e.add(OK, "outbox", "", "No event is stuck.")
	}
}
