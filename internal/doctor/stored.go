package doctor

import (
	"context"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/service"
	"github.com/onceward/onceward/internal/view"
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
	// Valid handlers can still be refused here: only this database knows which types it has had.
	for _, f := range OfConfig(e.handlers.Register(s.App)) {
		e.add(f.Level, "names", f.Remedy, "%s", f.Message)
	}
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
	if view.Alive(system.Processes) == 0 && len(system.OldestDue) > 0 {
		e.add(Warning, "workers", `Start "onceward serve".`, "Jobs are due, and no worker is running.")
	}
	return nil
}

func (e *exam) types(types []onceward.TypeStats) {
	before := len(e.findings)
	for _, t := range types {
		switch open := t.Pending + t.Retrying + t.Failed; {
		case open == 0:
		case t.Type == "":
			e.add(Warning, "jobs", `"onceward jobs errors" has the causes.`, "Messages that reached no handler are kept as failed jobs: %d.", open)
		case e.cfg.Handler(t.Type) == nil:
			e.add(Warning, "jobs", `Unless another program handles the type, add its handler, or end the jobs with "onceward jobs cancel --type".`,
				"%q has no handler in this config, and has unfinished jobs: %d.", t.Type, open)
		case open > t.Pending:
			e.add(Warning, "jobs", `"onceward jobs errors" has the causes.`, "The type %q has failing jobs: %d.", t.Type, open-t.Pending)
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
