package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// Record is a job as the database has it.
type Record struct {
	ID     ID
	Tenant string
	Type   string
	// Key is empty for a message that had none, matched no handler or conflicted.
	Key    string
	Status Status
	// Attempts counts the runs whose outcome was committed, and Duplicates the deliveries absorbed.
	Attempts, Duplicates int
	OrderKey             string
	Priority             int
	// Running is set while a process has claimed the job.
	Running bool
	// WaitingFor is the job that holds this one's order key, while this one waits for it.
	WaitingFor ID
	// ConflictsWith is the job whose key this message repeated with another payload.
	ConflictsWith ID
	// Payload is nil for a message that succeeded at its first run, and after its retention.
	Payload []byte
	// Original is the payload as it was sent, if a retry has corrected it.
	Original []byte
	// Message has the properties of a message whose payload is stored.
	Message *Message
	Result  json.RawMessage
	// Error is the latest failure of a job that has not completed.
	Error    string
	Failures []Failure
	// RunAt is set until the job ends, and FinishedAt from then on.
	CreatedAt, RunAt, FinishedAt time.Time
}

// Failure is one reason why a job failed.
type Failure struct {
	// Attempt is the job's count of attempts after the failure.
	Attempt int
	At      time.Time
	Error   string
}

// Get reads one job.
func (e *Engine) Get(ctx context.Context, id ID) (*Record, error) {
	records, err := e.records(ctx, []ID{id})
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("%w: %s", ErrNotFound, id)
	}
	return records[0], nil
}

// records reads the jobs that exist, in the order given.
func (e *Engine) records(ctx context.Context, ids []ID) ([]*Record, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	byID := map[ID]*Record{}
	err := e.exec(ctx, Read,
		Stmt{Op: OpRecords, Args: []any{ids}, Scan: func(r Row) error {
			rec, err := scanRecord(r)
			byID[rec.ID] = rec
			return err
		}},
		Stmt{Op: OpFailures, Args: []any{ids}, Scan: func(r Row) error {
			var id ID
			var attempt int64
			var at Instant
			var reason string
			err := r.Scan(&id, &attempt, &at, &reason)
			// A failure that committed between the two statements belongs to a later state.
			if rec := byID[id]; rec != nil && int(attempt) <= rec.Attempts {
				rec.Failures = append(rec.Failures, Failure{Attempt: int(attempt), At: at.Time(), Error: reason})
				if rec.Status != Completed {
					rec.Error = reason
				}
			}
			return err
		}})
	if err != nil {
		return nil, e.unavailable(err)
	}
	return filter(column(ids, func(id ID) *Record { return byID[id] }), func(r *Record) bool { return r != nil }), nil
}

func scanRecord(r Row) (*Record, error) {
	rec := &Record{}
	var status string
	var attempts, duplicates int64
	var encoded, result []byte
	var owner int64
	var created, finished, due Instant
	err := r.Scan(&rec.ID, &rec.Tenant, &rec.Type, &rec.Key, &status, &attempts, &duplicates,
		&rec.Payload, &rec.Original, &encoded, &result, &created, &finished, &due, &owner, &rec.WaitingFor)
	if err != nil {
		return rec, err
	}
	rec.Status, rec.Attempts, rec.Duplicates, rec.Result = Status(status), int(attempts), int(duplicates), result
	rec.CreatedAt, rec.FinishedAt, rec.RunAt = created.Time(), finished.Time(), due.Time()
	x, err := parseExtras(encoded, rec.Payload)
	rec.Message, rec.OrderKey, rec.Priority, rec.ConflictsWith = x.Message, x.OrderKey, int(x.Priority), x.Holder
	rec.Running = owner > 0
	return rec, err
}

// Holder reads the job that holds an order key.
func (e *Engine) Holder(ctx context.Context, tenant, orderKey string) (*Record, error) {
	var head ID
	if err := e.exec(ctx, Read, Stmt{Op: OpHead, Args: []any{jobLine(tenant, orderKey)}, Scan: scanOne(&head)}); err != nil {
		return nil, e.unavailable(err)
	}
	if head == (ID{}) {
		return nil, fmt.Errorf("%w holds the order key %.255q", ErrNotFound, orderKey)
	}
	return e.Get(ctx, head)
}
