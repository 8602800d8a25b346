package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/view"
)

// Action is something that an operator does to jobs.
type Action struct {
	verb, doing, did string
	one              func(*onceward.App, context.Context, onceward.ID) (*onceward.Record, error)
	all              func(*onceward.App, context.Context, onceward.Bulk) (int, error)
}

// The actions.
var (
	Retry  = Action{"Retry", "Retrying", "Retried", (*onceward.App).Retry, (*onceward.App).RetryAll}
	Cancel = Action{"Cancel", "Cancelling", "Cancelled", (*onceward.App).Cancel, (*onceward.App).CancelAll}
)

// steered is the outcome of an action. Only one that took ids has Jobs and Refused.
type steered struct {
	Count   int            `json:"count"`
	DryRun  bool           `json:"dry_run"`
	Jobs    []view.JobView `json:"jobs,omitzero"`
	Refused []refusal      `json:"refused,omitzero"`
}

type refusal struct {
	ID    onceward.ID `json:"id"`
	Error string      `json:"error"`
}

// SteerAll applies an action to the jobs that a filter selects.
func (s *Session) SteerAll(ctx context.Context, a Action, f onceward.Filter, c Consent) error {
	f, err := s.scope(ctx, f)
	if err != nil {
		return err
	}
	which, total := describe(f), -1
	if c.DryRun || !c.Yes {
		// Jobs that arrive while the question waits are not among those that it counted.
		if now := time.Now(); f.Until.IsZero() || f.Until.After(now) {
			f.Until = now
		}
		if total, err = s.bulk(ctx, a, "Counting", onceward.Bulk{Filter: f, DryRun: true}, -1); err != nil {
			return err
		}
		if c.DryRun || total == 0 {
			return s.report(ctx, a, steered{Count: total, DryRun: c.DryRun}, which, f.Type)
		}
		if err := s.confirm(ctx, fmt.Sprintf("%s %s%s?", a.verb, Count(total, "job"), which)); err != nil {
			return err
		}
	}
	done, err := s.bulk(ctx, a, a.doing, onceward.Bulk{Filter: f}, total)
	if err != nil {
		return fmt.Errorf("stopped after %s, and it is safe to run the command again: %w", Count(done, "job"), err)
	}
	return s.report(ctx, a, steered{Count: done}, which, f.Type)
}

func (s *Session) bulk(ctx context.Context, a Action, doing string, b onceward.Bulk, total int) (int, error) {
	bar := s.progress(doing, int64(total))
	defer bar.clear()
	b.Progress = bar.reach
	return a.all(s.App, ctx, b)
}

func describe(f onceward.Filter) string {
	var parts []string
	for _, part := range [][2]string{
		{"type", f.Type}, {"status", string(f.Status)}, {"key", f.Key}, {"created since", stamp(f.Since)},
		{"created before", stamp(f.Until)}, {"error", f.Error}, {"cause", f.Cause},
	} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+Quote(part[1]))
		}
	}
	tenant := "tenant " + Quote(f.Tenant)
	if f.Tenant == onceward.AllTenants {
		tenant = "all tenants"
	}
	return " (" + strings.Join(append(parts, tenant), ", ") + ")"
}

// report prints an outcome. An empty type stands for any.
func (s *Session) report(ctx context.Context, a Action, outcome steered, which string, types ...string) error {
	return s.Answer(outcome, func() {
		for _, r := range outcome.Refused {
			s.Say("%s: %s", r.ID, r.Error)
		}
		if outcome.DryRun {
			s.Say("Would %s %s%s. Nothing was changed.", strings.ToLower(a.verb), Count(outcome.Count, "job"), which)
			return
		}
		if outcome.Count == 0 {
			s.Say("There is no job to %s%s.", strings.ToLower(a.verb), which)
			return
		}
		if s.Say("%s %s.", a.did, Count(outcome.Count, "job")); a.verb != Retry.verb {
			return
		}
		stats, _ := s.App.Stats(ctx, s.Tenant) // only for a reminder: the work is done
		for _, t := range stats.Types {
			if t.Paused && (slices.Contains(types, t.Type) || slices.Contains(types, "")) {
				s.Say("%s is paused, so its jobs wait for: %s", t.Type, s.suggest("resume", t.Type))
			}
		}
	})
}

// Steer applies an action to jobs by id. If any id is unknown, it changes none of them.
func (s *Session) Steer(ctx context.Context, a Action, ids []string, c Consent) error {
	var jobs []*onceward.Record
	var types []string
	for _, id := range ids {
		job, err := s.byID(ctx, id)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(jobs, func(other *onceward.Record) bool { return other.ID == job.ID }) {
			jobs, types = append(jobs, job), append(types, job.Type)
		}
	}
	if !s.JSON && (c.DryRun || !c.Yes) {
		s.printJobs(jobs)
	}
	if !c.DryRun && !c.Yes {
		if err := s.confirm(ctx, fmt.Sprintf("%s %s?", a.verb, Count(len(jobs), "job"))); err != nil {
			return err
		}
	}
	outcome := steered{DryRun: c.DryRun, Jobs: []view.JobView{}, Refused: []refusal{}}
	for _, job := range jobs {
		after, err := s.steerOne(ctx, a, job, c.DryRun)
		switch {
		case err == nil:
			outcome.Count, outcome.Jobs = outcome.Count+1, append(outcome.Jobs, view.Job(after))
		case ExitCode(err) == exitRefused:
			outcome.Refused = append(outcome.Refused, refusal{job.ID, err.Error()})
		default:
			return fmt.Errorf("stopped after %s, at %s: %w", Count(outcome.Count, "job"), job.ID, err)
		}
	}
	if err := s.report(ctx, a, outcome, "", types...); err != nil || len(outcome.Refused) == 0 {
		return err
	}
	return ErrUnwell
}

func (s *Session) steerOne(ctx context.Context, a Action, j *onceward.Record, dryRun bool) (*onceward.Record, error) {
	if !dryRun {
		return a.one(s.App, ctx, j.ID)
	}
	n, err := a.all(s.App, ctx, onceward.Bulk{DryRun: true, Filter: onceward.Filter{
		Tenant: j.Tenant, Type: j.Type, Key: j.Key, Status: j.Status, Since: j.CreatedAt, Until: j.CreatedAt.Add(time.Microsecond),
	}})
	if errors.Is(err, onceward.ErrState) || err == nil && n == 0 {
		err = fmt.Errorf("%w: it is %s", onceward.ErrState, standing(j))
	}
	return j, err
}

// Correct retries a job with the payload in a file.
func (s *Session) Correct(ctx context.Context, id, file string, c Consent) error {
	job, err := s.byID(ctx, id)
	if err != nil {
		return err
	}
	payload, err := s.readPayload(file)
	if err != nil {
		return err
	}
	// A message's body may be anything, but JSON that loses its form is a slip of the hand.
	if malformed := checkJSON(payload); malformed != nil && job.Message == nil && checkJSON(job.Payload) == nil {
		return malformed
	}
	if s.Config.Handler(job.Type) != nil {
		if err := s.Admit(s.Config, job.Type); err != nil {
			return err
		}
	}
	if !s.JSON {
		s.field("Payload", body(job.Payload))
		s.field("Corrected to", body(payload))
	}
	correct := Retry
	correct.one = func(app *onceward.App, ctx context.Context, id onceward.ID) (*onceward.Record, error) {
		return app.RetryWith(ctx, id, payload)
	}
	return s.Steer(ctx, correct, []string{id}, c)
}
