package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/onceward/onceward"
)

// event is onceward.Unsent with the names that scripts see.
type event struct {
	Seq        int64     `json:"seq"`
	MessageID  string    `json:"message_id"`
	Exchange   string    `json:"exchange"`
	RoutingKey string    `json:"routing_key"`
	Size       int64     `json:"size"`
	Refusals   int64     `json:"refusals"`
	Error      string    `json:"error"`
	CreatedAt  time.Time `json:"created_at"`
	NextAt     time.Time `json:"next_at,omitzero"`
}

// Outbox prints the oldest unsent events whose number is above after.
func (s *Session) Outbox(ctx context.Context, after int64, limit int) error {
	unsent, err := s.App.Outbox(ctx, after, limit)
	if err != nil {
		return err
	}
	var events []event
	for _, u := range unsent {
		events = append(events, event(u))
	}
	return s.Answer(map[string]any{"events": events}, func() {
		if events == nil {
			s.Say("No event is waiting.")
			return
		}
		if s.printEvents(events); len(events) == limit {
			s.Say("There may be more: add --after %d", events[limit-1].Seq)
		}
	})
}

func (s *Session) printEvents(events []event) {
	t := newTable(">SEQ", "MESSAGE ID", "EXCHANGE", "ROUTING KEY", ">BYTES", ">AGE", "NEXT TRY", ">REFUSALS", "ERROR?")
	for _, e := range events {
		next := stamp(e.NextAt)
		if next == "" {
			next = "in line"
		}
		t.add(strconv.FormatInt(e.Seq, 10), e.MessageID, e.Exchange, e.RoutingKey, number(e.Size), age(e.CreatedAt), next, number(e.Refusals), e.Error)
	}
	t.print(s.Terminal)
}

// Discard removes events from the outbox. If any number is unknown, it removes none of them.
func (s *Session) Discard(ctx context.Context, numbers []string, c Consent) error {
	var events []event
	for _, text := range numbers {
		seq, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return fmt.Errorf(`%.60q is not an event's number: "outbox list" has them under SEQ`, text)
		}
		found, err := s.App.Outbox(ctx, seq-1, 1)
		if err != nil {
			return err
		}
		if len(found) == 0 || found[0].Seq != seq {
			return missing(fmt.Sprintf("the outbox has no event %d: it may have been sent", seq))
		}
		if !slices.ContainsFunc(events, func(e event) bool { return e.Seq == seq }) {
			events = append(events, event(found[0]))
		}
	}
	if !s.JSON {
		s.printEvents(events)
	}
	how, summary := Count(len(events), "event"), "Would discard %s. Nothing was changed."
	if !c.DryRun {
		if summary = "Discarded %s."; !c.Yes {
			if err := s.confirm(ctx, "Discard "+how+" for good, unsent?"); err != nil {
				return err
			}
		}
		for i, e := range events {
			if err := s.App.Discard(ctx, e.Seq); err != nil {
				return fmt.Errorf("stopped after %s: %w", Count(i, "event"), err)
			}
		}
	}
	return s.Answer(map[string]any{"count": len(events), "dry_run": c.DryRun, "events": events}, func() { s.Say(summary, how) })
}

// missing is onceward.ErrNotFound for what is not a job.
type missing string

func (m missing) Error() string { return string(m) }
func (m missing) Unwrap() error { return onceward.ErrNotFound }
