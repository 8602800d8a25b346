package onceward

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine"
)

// Item is one job to submit.
type Item[T any] struct {
	Key     string
	Payload T
	// Tenant keeps keys apart: the same key under two tenants is two jobs. It may be empty.
	Tenant string
	// RunAt is the earliest time to run the job. The zero time is now.
	RunAt time.Time
	// OrderKey makes a tenant's jobs that share it, of any type, run one at a time, in the order in
	// which their submissions committed. A job holds the key until it completes, fails or is cancelled.
	OrderKey string
	// Priority is from -2 to 2. Among the due jobs of a type, the higher start first.
	Priority int
}

// Submit stores a job as App.Submit does. A stored payload is compared as a T reads it, so adding a
// field to T does not turn a resubmission into a conflict.
func (t *Type[T]) Submit(ctx context.Context, key string, payload T) (Receipt, error) {
	return only(t.SubmitAll(ctx, Item[T]{Key: key, Payload: payload}))
}

// SubmitAll stores jobs and returns a receipt for each. They succeed or fail one by one: the error
// is that of the first receipt that has one, and the others are stored regardless. Only if ctx ends
// first are there no receipts.
func (t *Type[T]) SubmitAll(ctx context.Context, items ...Item[T]) ([]Receipt, error) {
	return firstError(t.app.engine.Submit(ctx, t.submissions(items)))
}

// SubmitTx is SubmitAll inside the caller's transaction: the jobs exist if that commits. A conflict
// leaves the transaction usable. A database error gives no receipts, and the caller must roll back.
func (t *Type[T]) SubmitTx(ctx context.Context, tx Tx, items ...Item[T]) ([]Receipt, error) {
	return firstError(t.app.engine.SubmitIn(ctx, tx, t.submissions(items)))
}

// Queue adds follow-up jobs to a running job's commit. An item with no tenant takes the parent's. If
// a key is held with another payload, the parent fails and none of its writes commit.
func (t *Type[T]) Queue(parent Parent, items ...Item[T]) {
	run := parent.running()
	for _, s := range t.submissions(items) {
		if s.Tenant == "" {
			s.Tenant = run.Tenant
		}
		run.Follow(t.app.engine, s)
	}
}

// Schedule submits a job at each tick.
type Schedule = engine.Schedule

// Schedule submits a job with this payload at each tick, while the App runs.
func (t *Type[T]) Schedule(schedule Schedule, payload T) *Type[T] {
	t.app.engine.Mistake(t.app.engine.Schedule(schedule, t.submissions([]Item[T]{{Payload: payload}})[0]))
	return t
}

func (t *Type[T]) submissions(items []Item[T]) []engine.Submission {
	reread := func(stored []byte) ([]byte, error) {
		payload, err := t.decode(stored)
		if err != nil {
			return nil, err
		}
		return t.encode(payload)
	}
	subs := make([]engine.Submission, len(items))
	for i, item := range items {
		body, err := t.encode(item.Payload)
		if err != nil {
			err = fmt.Errorf("%w: cannot encode the payload: %w", ErrInvalid, err)
		}
		subs[i] = engine.Submission{
			Tenant: item.Tenant, Type: t.name, Key: item.Key, Payload: body, RunAt: item.RunAt,
			OrderKey: item.OrderKey, Priority: item.Priority, Reread: reread, Err: err,
		}
	}
	return subs
}

func firstError(receipts []Receipt, err error) ([]Receipt, error) {
	for _, r := range receipts {
		if r.Err != nil {
			return receipts, r.Err
		}
	}
	return receipts, err
}
