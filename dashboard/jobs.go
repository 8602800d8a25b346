package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward"
)

const pageSize = 50

// timeLayout is that of a datetime-local field, read as UTC. Seconds may follow.
const timeLayout = "2006-01-02T15:04"

// selection is a filter as an address spells it.
type selection struct {
	Tenant, Type, Status, Key, Cause, Error, Since, Until string
}

// Link is the address of a page for this selection, with some pairs added or replaced.
func (s selection) Link(page string, pairs ...any) string {
	return link(page, append([]any{
		"tenant", s.Tenant, "type", s.Type, "status", s.Status, "key", s.Key,
		"cause", s.Cause, "error", s.Error, "since", s.Since, "until", s.Until,
	}, pairs...)...)
}

// selected reads the request's filter. With no tenant named, it covers all that the caller may see.
func (v *visit) selected() (selection, onceward.Filter, error) {
	q := v.query.Get
	s := selection{q("tenant"), q("type"), q("status"), q("key"), q("cause"), q("error"), q("since"), q("until")}
	tenant, badTenant := v.caller.Tenant(cmp.Or(s.Tenant, v.caller.Scope()))
	since, badSince := parseTime(s.Since)
	until, badUntil := parseTime(s.Until)
	return s, onceward.Filter{
		Tenant: tenant, Type: s.Type, Status: onceward.Status(s.Status), Key: s.Key,
		Cause: s.Cause, Error: s.Error, Since: since, Until: until,
	}, cmp.Or(badTenant, badSince, badUntil)
}

func parseTime(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{timeLayout, timeLayout + ":05"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%w: %.40q is not a time such as 2030-01-31T09:00", onceward.ErrInvalid, text)
}

// tally gives a selection's jobs by status, whichever status it names. It gives nil for a selection
// that is finer than the counts.
func (v *visit) tally(s selection) map[string]int64 {
	if s != (selection{Type: s.Type, Status: s.Status, Cause: s.Cause}) {
		return nil
	}
	n := total(v.stats.Types, s.Type)
	if s.Cause != "" {
		n = onceward.TypeStats{}
		for _, g := range v.stats.Errors {
			if g.Cause == s.Cause && (s.Type == "" || s.Type == g.Type) {
				n.Retrying, n.Failed = n.Retrying+g.Retrying, n.Failed+g.Failed
			}
		}
	}
	return map[string]int64{"pending": n.Pending, "retrying": n.Retrying, "failed": n.Failed, "completed": n.Completed, "cancelled": n.Cancelled}
}

type jobsPage struct {
	selection
	onceward.Page
	Types    []onceward.TypeStats
	Statuses []string
	Tally    map[string]int64
	// Later is set on any page but the first.
	Later, Conflicts bool
}

func (v *visit) jobs() error {
	s, filter, err := v.selected()
	if err != nil {
		return err
	}
	filter.Limit, filter.Cursor = pageSize, v.query.Get("cursor")
	page, err := v.app.List(v.ctx, filter)
	if err != nil {
		return err
	}
	return v.show("jobs", jobsPage{
		selection: s, Page: page, Types: v.stats.Types,
		Statuses: []string{"pending", "retrying", "failed", "completed", "cancelled"}, Tally: v.tally(s),
		Later: filter.Cursor != "", Conflicts: s.Error == onceward.ErrConflict.Error(),
	})
}

type searchPage struct {
	Text, Tenant string
	// Found are the jobs with the text as their key or id, and Holder the one that holds it as an order key.
	Found, Holder []*onceward.Record
	More          bool
}

func (v *visit) search() error {
	p := searchPage{Text: v.query.Get("q"), Tenant: v.query.Get("tenant")}
	err := v.find(&p)
	// Pasted text often has stray spaces, but a key may really have them.
	if trimmed := strings.TrimSpace(p.Text); err == nil && len(p.Found)+len(p.Holder) == 0 && trimmed != p.Text {
		p.Text = trimmed
		err = v.find(&p)
	}
	if err != nil {
		return err
	}
	if len(p.Found) == 1 && p.Holder == nil {
		v.redirect(link("job", "id", p.Found[0].ID))
		return nil
	}
	return v.show("search", p)
}

func (v *visit) find(p *searchPage) error {
	_, scope, err := v.selected()
	if err != nil || p.Text == "" {
		return err
	}
	page, err := v.app.List(v.ctx, onceward.Filter{Tenant: scope.Tenant, Key: p.Text, Limit: pageSize})
	if err != nil {
		return err
	}
	p.Found, p.More = page.Jobs, page.Next != ""
	if job, err := v.get(p.Text); err == nil {
		p.Found = append(p.Found, job)
	} else if unlessMissing(err) != nil {
		return err
	}
	tenant, err := v.caller.Tenant(p.Tenant)
	if err != nil {
		return err
	}
	holder, err := v.app.Holder(v.ctx, tenant, p.Text)
	if err == nil {
		p.Holder = []*onceward.Record{holder}
	}
	return unlessMissing(err)
}

func unlessMissing(err error) error {
	if errors.Is(err, onceward.ErrNotFound) {
		return nil
	}
	return err
}
