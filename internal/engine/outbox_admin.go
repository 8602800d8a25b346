package engine

import (
	"context"
	"fmt"
	"time"
)

// Unsent is an event in the outbox.
type Unsent struct {
	// Seq identifies the row, and rises with each event.
	Seq                             int64
	MessageID, Exchange, RoutingKey string
	Size, Refusals                  int64
	// Error is why the latest try failed.
	Error string
	// NextAt is zero for an event that waits for an earlier one with its order key.
	CreatedAt, NextAt time.Time
}

// Outbox lists up to limit events whose Seq is above after, oldest first.
func (e *Engine) Outbox(ctx context.Context, after int64, limit int) (events []Unsent, err error) {
	if limit < 1 || limit > maxPage {
		return nil, fmt.Errorf("%w: the limit must be from 1 to %d", ErrInvalid, maxPage)
	}
	err = e.exec(ctx, Read, Stmt{Op: OpOutbox, Args: []any{after, int64(limit)}, Scan: func(r Row) error {
		var u Unsent
		var created, next Instant
		err := r.Scan(&u.Seq, &u.MessageID, &u.Exchange, &u.RoutingKey, &u.Size, &u.Refusals, &u.Error, &created, &next)
		u.CreatedAt, u.NextAt = created.Time(), next.Time()
		events = append(events, u)
		return err
	}})
	return events, e.unavailable(err)
}

// Discard removes an event from the outbox, and lets the next with its order key go.
func (e *Engine) Discard(ctx context.Context, seq int64) error {
	if err := e.outside(ctx); err != nil {
		return err
	}
	var found []*letter
	err := e.transact(ctx, &operatorMode, []Stmt{{Op: OpEventLine, Args: []any{seq}, Scan: func(r Row) error {
		found = []*letter{{seq: seq}}
		return r.Scan(&found[0].line)
	}}}, func() []Stmt { return e.removeLetters(found) })
	if err == nil && found == nil {
		return fmt.Errorf("%w: the outbox has no event %d", ErrNotFound, seq)
	}
	return e.unavailable(err)
}
