package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/view"
)

// noType stands for the type of a message that matched no handler.
const noType = "(no type)"

// scope limits a filter to the session's tenant, and checks its type.
func (s *Session) scope(ctx context.Context, f onceward.Filter) (onceward.Filter, error) {
	if f.Tenant = s.Tenant; f.Type != "" {
		return f, s.checkType(ctx, f.Type)
	}
	return f, nil
}

// List prints a page of jobs, newest first.
func (s *Session) List(ctx context.Context, f onceward.Filter) error {
	f, err := s.scope(ctx, f)
	if err != nil {
		return err
	}
	page, err := s.App.List(ctx, f)
	if err != nil {
		return err
	}
	return s.printPage(page)
}

func (s *Session) printPage(page onceward.Page) error {
	return s.Answer(view.Page(page), func() {
		if len(page.Jobs) == 0 {
			s.Say("No job matches.")
			return
		}
		s.printJobs(page.Jobs)
		if page.Next != "" {
			s.Say("There are more: add --cursor %s", page.Next)
		}
	})
}

func (s *Session) printJobs(jobs []*onceward.Record) {
	t := newTable("ID", "TENANT?", "TYPE", "KEY", "STATUS", ">ATTEMPTS", "ORDER KEY?", ">PRIORITY?", "CREATED", "ERROR?")
	for _, j := range jobs {
		t.add(j.ID.String(), j.Tenant, j.Type, j.Key, standing(j), number(j.Attempts), j.OrderKey, priority(j), stamp(j.CreatedAt), j.Error)
	}
	t.print(s.Terminal)
}

func standing(j *onceward.Record) string {
	switch {
	case j.Running:
		return string(j.Status) + " (running)"
	case j.WaitingFor != onceward.ID{}:
		return string(j.Status) + " (in line)"
	}
	return string(j.Status)
}

func priority(j *onceward.Record) string {
	if j.Priority == 0 {
		return ""
	}
	return strconv.Itoa(j.Priority)
}

// Holders prints the job that holds an order key, in each tenant where one does.
func (s *Session) Holders(ctx context.Context, orderKey string) (err error) {
	tenants := []string{s.Tenant}
	if s.Tenant == onceward.AllTenants {
		if tenants, err = s.App.Tenants(ctx); err != nil {
			return err
		}
	}
	var page onceward.Page
	for _, tenant := range tenants {
		if holder, err := s.App.Holder(ctx, tenant, orderKey); err == nil {
			page.Jobs = append(page.Jobs, holder)
		} else if !errors.Is(err, onceward.ErrNotFound) {
			return err
		}
	}
	if page.Jobs == nil {
		return fmt.Errorf("%w holds the order key %q", onceward.ErrNotFound, orderKey)
	}
	return s.printPage(page)
}

type errorGroup struct {
	Type     string `json:"type"`
	Cause    string `json:"cause"`
	Retrying int64  `json:"retrying"`
	Failed   int64  `json:"failed"`
	Retry    string `json:"retry_command"`
}

// Errors prints the commonest causes of failure, each with the command that retries its jobs.
func (s *Session) Errors(ctx context.Context, typ string, limit int) error {
	if limit < 1 {
		return errors.New("--limit must be at least 1")
	}
	if _, err := s.scope(ctx, onceward.Filter{Type: typ}); err != nil {
		return err
	}
	stats, err := s.App.Stats(ctx, s.Tenant)
	if err != nil {
		return err
	}
	var groups []errorGroup
	for _, g := range stats.Errors {
		words := []string{"jobs", "retry"}
		if g.Type != "" {
			words = append(words, "--type", g.Type)
		}
		if typ == "" || typ == g.Type {
			groups = append(groups, errorGroup{g.Type, g.Cause, g.Retrying, g.Failed, s.suggestHere(append(words, "--cause", g.Cause)...)})
		}
	}
	shown := groups[:min(limit, len(groups))]
	return s.Answer(map[string]any{"errors": shown, "total": len(groups)}, func() { s.printErrors(shown, len(groups)) })
}

func (s *Session) printErrors(groups []errorGroup, total int) {
	if total == 0 {
		s.Say("No job is retrying or failed.")
		return
	}
	t := newTable(">#", "TYPE", ">RETRYING", ">FAILED", "CAUSE")
	for i, g := range groups {
		t.add(number(i+1), cmp.Or(g.Type, noType), number(g.Retrying), number(g.Failed), g.Cause)
	}
	t.print(s.Terminal)
	if total > len(groups) {
		s.Say("These are the commonest of %s: raise --limit for more.", Count(total, "cause"))
	}
	s.Say("")
	s.Say(`Once a cause is fixed, retry its jobs. To see them first, put "list" in place of "retry".`)
	for i, g := range groups {
		s.Say("%3d  %s", i+1, g.Retry)
	}
}
