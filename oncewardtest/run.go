package oncewardtest

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

// Run is one run of a handler whose outcome was committed. A run that a crash cuts short is not
// reported, just as it spends no attempt.
type Run struct {
	ID                onceward.ID
	Tenant, Type, Key string
	Attempt           int
	// At is the time on the Harness's clock.
	At time.Time
	// Status is the job's after the run.
	Status onceward.Status
	// Err is nil if the job completed. Otherwise it is the handler's error or Snooze, or the text of what
	// else failed the run, such as a queued statement.
	Err error

	// What the handler queued. None of it was applied if Err is set.
	Statements []Statement
	Events     []onceward.Event
	FollowUps  []onceward.Submission
	Result     json.RawMessage
}

// Statement is queued SQL with its arguments. SQL that a handler runs on its live transaction is not one.
type Statement struct {
	SQL  string
	Args []any
}

// String describes the run in a line.
func (r Run) String() string {
	text := fmt.Sprintf("%s %q, attempt %d: %s", r.Type, r.Key, r.Attempt, r.Status)
	if r.Err != nil {
		text += fmt.Sprintf(" (%v)", r.Err)
	}
	return text
}

// Details describes the run with a line for each thing that it queued.
func (r Run) Details() string {
	lines := []string{r.String()}
	for _, s := range r.Statements {
		lines = append(lines, fmt.Sprintf("statement %s %v", s.SQL, s.Args))
	}
	for _, e := range r.Events {
		lines = append(lines, fmt.Sprintf("event %q %q %#q", e.Exchange, e.RoutingKey, e.Body))
	}
	for _, f := range r.FollowUps {
		lines = append(lines, fmt.Sprintf("follow-up %s %q %#q", f.Type, f.Key, f.Payload))
	}
	if r.Result != nil {
		lines = append(lines, fmt.Sprintf("result %s", r.Result))
	}
	return strings.Join(lines, "\n  ")
}

func (h *Harness) record(r engine.RunReport) {
	run := Run{
		ID: r.Run.ID, Tenant: r.Run.Tenant, Type: r.Run.Type, Key: r.Run.Key, Attempt: r.Run.Attempt,
		At: h.Now(), Status: r.Status, Err: r.Err, Events: r.Events, Result: r.Result,
	}
	for _, s := range r.Statements {
		run.Statements = append(run.Statements, Statement(s))
	}
	for _, f := range r.FollowUps {
		run.FollowUps = append(run.FollowUps, onceward.Submission{
			Tenant: f.Tenant, Type: f.Type, Key: f.Key, Payload: f.Payload, RunAt: f.RunAt, OrderKey: f.OrderKey, Priority: f.Priority,
		})
	}
	h.runs = append(h.runs, run)
}
