package cli

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/jsondoc"
	"github.com/onceward/onceward/internal/view"
)

// maxShown is the width at which a payload is cut for people.
const maxShown = 4000

// byID reads a job of the session's tenant.
func (s *Session) byID(ctx context.Context, text string) (*onceward.Record, error) {
	id, err := onceward.ParseID(text)
	if err != nil {
		return nil, fmt.Errorf(`%.60q is not a job's id: "jobs show TYPE KEY" finds one by its key`, text)
	}
	job, err := s.App.Get(ctx, id)
	if err == nil && s.Tenant != onceward.AllTenants && s.Tenant != job.Tenant {
		return nil, fmt.Errorf("%w in the tenant %q: %s", onceward.ErrNotFound, s.Tenant, id)
	}
	return job, err
}

func (s *Session) byKey(ctx context.Context, typ, key string) (*onceward.Record, error) {
	if typ == "" || key == "" {
		return nil, errors.New("neither the type nor the key can be empty")
	}
	page, err := s.App.List(ctx, onceward.Filter{Tenant: s.Tenant, Type: typ, Key: key, Limit: 10})
	switch {
	case err != nil:
		return nil, err
	case len(page.Jobs) == 0:
		return nil, fmt.Errorf("%w has the type %q and the key %q", onceward.ErrNotFound, typ, key)
	case len(page.Jobs) == 1:
		return page.Jobs[0], nil
	}
	var tenants []string
	for _, job := range page.Jobs {
		tenants = append(tenants, job.Tenant)
	}
	return nil, fmt.Errorf("several tenants have this key, among them %q: choose one with --tenant", tenants)
}

// Show prints the job that an id, or a type and a key, stands for.
func (s *Session) Show(ctx context.Context, names []string) (err error) {
	var job *onceward.Record
	if len(names) == 1 {
		job, err = s.byID(ctx, names[0])
	} else {
		job, err = s.byKey(ctx, names[0], names[1])
	}
	if err != nil {
		return err
	}
	return s.Answer(view.Job(job), func() { s.printJob(ctx, job) })
}

func (s *Session) field(name, value string) {
	if value != "" {
		s.Say("%-15s %s", name, value)
	}
}

func (s *Session) printJob(ctx context.Context, j *onceward.Record) {
	s.field("ID", j.ID.String())
	s.field("Tenant", j.Tenant)
	s.field("Type", j.Type)
	s.field("Key", j.Key)
	s.field("Status", standing(j))
	s.field("Attempts", number(j.Attempts))
	s.field("Duplicates", number(j.Duplicates))
	s.field("Priority", priority(j))
	s.field("Due", stamp(j.RunAt))
	if s.field("Order key", j.OrderKey); j.OrderKey != "" {
		s.field("Held by", s.holderOf(ctx, j))
	}
	if m := j.Message; m != nil {
		s.field("Queue", m.Queue)
		s.field("Exchange", m.Exchange)
		s.field("Routing key", m.RoutingKey)
		s.field("Message id", m.MessageID)
		for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
			s.field("Header", name+": "+cut(m.Headers[name], maxShown))
		}
	}
	s.field("Payload", body(j.Payload))
	s.field("Corrected from", body(j.Original))
	s.field("Result", body(j.Result))
	if j.ConflictsWith != (onceward.ID{}) {
		other, err := s.App.Get(ctx, j.ConflictsWith)
		if s.field("Conflicts with", summary(other, err)); err == nil {
			s.field("Whose payload", body(other.Payload))
		}
	}
	s.printHistory(j)
}

func (s *Session) holderOf(ctx context.Context, j *onceward.Record) string {
	holder, err := s.App.Holder(ctx, j.Tenant, j.OrderKey)
	switch {
	case errors.Is(err, onceward.ErrNotFound):
		return "no job"
	case err == nil && holder.ID == j.ID:
		return "this job"
	}
	return summary(holder, err)
}

// summary describes a job that is only mentioned, or says why it could not be read.
func summary(j *onceward.Record, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%s (%s %s, %s)", j.ID, j.Type, j.Key, standing(j))
}

func body(payload []byte) string {
	compact := jsontext.Value(slices.Clone(jsondoc.Trim(payload)))
	if compact.Compact() == nil {
		payload = compact
	}
	text := Clean(string(payload))
	if shown := cut(text, maxShown); shown != text {
		return fmt.Sprintf("%s (%s; --json has them all)", shown, Count(len(payload), "byte"))
	}
	return text
}

func (s *Session) printHistory(j *onceward.Record) {
	s.Say("")
	s.Say("History")
	s.Say("  %s  created", stamp(j.CreatedAt))
	for _, f := range j.Failures {
		s.Say("  %s  attempt %d: %s", stamp(f.At), f.Attempt, f.Error)
	}
	if !j.FinishedAt.IsZero() {
		s.Say("  %s  %s", stamp(j.FinishedAt), j.Status)
	}
}
