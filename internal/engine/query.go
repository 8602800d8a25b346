package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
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
	// Payload is nil for a message that succeeded at its first run.
	Payload []byte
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
	var origin, result []byte
	var created, finished, due Instant
	err := r.Scan(&rec.ID, &rec.Tenant, &rec.Type, &rec.Key, &status, &attempts, &duplicates,
		&rec.Payload, &origin, &result, &created, &finished, &due)
	if err != nil {
		return rec, err
	}
	rec.Status, rec.Attempts, rec.Duplicates, rec.Result = Status(status), int(attempts), int(duplicates), result
	rec.CreatedAt, rec.FinishedAt, rec.RunAt = created.Time(), finished.Time(), due.Time()
	rec.Message, err = parseOrigin(origin, rec.Payload)
	return rec, err
}

// Filter selects one tenant's jobs. Its other fields select everything if they are empty.
type Filter struct {
	Tenant, Type, Key string
	Status            Status
	// Limit is the size of a page: 100 by default, and 1,000 at most. A page of large payloads is
	// cut short at about 16 MiB.
	Limit int
	// Cursor is the Next of the page before.
	Cursor string
}

// Page is some jobs, newest first.
type Page struct {
	Jobs []*Record
	// Next is empty on the last page.
	Next string
}

const (
	maxPage      = 1000
	maxPageBytes = 16 << 20
)

// position is a job's place in a list.
type position struct {
	created Instant
	id      ID
	size    int64
}

func (p position) compare(q position) int {
	return cmp.Or(cmp.Compare(q.created, p.created), bytes.Compare(q.id[:], p.id[:]))
}

func parseCursor(cursor string) (position, error) {
	end := Instant(latest.UnixMicro())
	if cursor == "" {
		return position{created: end}, nil
	}
	micros, text, _ := strings.Cut(cursor, ".")
	created, err := strconv.ParseInt(micros, 10, 64)
	id, badID := ParseID(text)
	if err != nil || badID != nil || created <= 0 || Instant(created) > end {
		return position{}, fmt.Errorf("%w: the cursor is not one that a list gave", ErrInvalid)
	}
	return position{created: Instant(created), id: id}, nil
}

func (f Filter) check() error {
	switch {
	case f.Status != "" && !slices.Contains(statuses, f.Status):
		return fmt.Errorf("%w: the status %.40q is none of %v", ErrInvalid, f.Status, statuses)
	case f.Limit < 0 || f.Limit > maxPage:
		return fmt.Errorf("%w: the limit must be from 1 to %d", ErrInvalid, maxPage)
	}
	return cmp.Or(checkName("tenant", f.Tenant), checkName("type", f.Type), checkName("key", f.Key))
}

// List reads a page of jobs.
func (e *Engine) List(ctx context.Context, f Filter) (Page, error) {
	after, err := parseCursor(f.Cursor)
	if err = cmp.Or(err, f.check()); err != nil {
		return Page{}, err
	}
	f.Limit = cmp.Or(f.Limit, 100)
	found, err := e.positions(ctx, f, after)
	if err != nil {
		return Page{}, e.unavailable(err)
	}
	slices.SortFunc(found, position.compare)
	// A job whose status changed between two ranges is in both.
	found = slices.CompactFunc(found, func(p, q position) bool { return p.id == q.id })

	var page Page
	n := 0
	for size := int64(0); n < min(f.Limit, len(found)) && size < maxPageBytes; n++ {
		size += found[n].size
	}
	if n < len(found) {
		page.Next = fmt.Sprintf("%d.%s", found[n-1].created, found[n-1].id)
	}
	records, err := e.records(ctx, column(found[:n], func(p position) ID { return p.id }))
	page.Jobs = filter(records, func(r *Record) bool { return f.Status == "" || r.Status == f.Status })
	return page, err
}

// positions finds the candidates for a page. One index, on tenant, type, status and time, serves
// every filter: each of its ranges gives a page, and the caller merges them.
func (e *Engine) positions(ctx context.Context, f Filter, after position) (found []position, err error) {
	types := []string{f.Type}
	if f.Type == "" {
		if types, err = e.types(ctx, f.Tenant); err != nil || types == nil {
			return nil, err
		}
	}
	if f.Key != "" {
		records, err := e.records(ctx, column(types, func(typ string) ID { return JobID(f.Tenant, typ, f.Key) }))
		found = column(records, func(r *Record) position { return position{created: Instant(r.CreatedAt.UnixMicro()), id: r.ID} })
		return filter(found, func(p position) bool { return after.compare(p) < 0 }), err
	}
	var stmts []Stmt
	for _, typ := range types {
		for _, status := range filter(statuses, func(s Status) bool { return f.Status == "" || s == f.Status }) {
			stmts = append(stmts, Stmt{
				Op: OpPage, Args: []any{f.Tenant, typ, string(status), after.created, after.id, int64(f.Limit + 1)},
				Scan: func(r Row) error {
					var p position
					err := r.Scan(&p.id, &p.created, &p.size)
					found = append(found, p)
					return err
				},
			})
		}
	}
	err = e.exec(ctx, Read, stmts...)
	return found, err
}

func (e *Engine) types(ctx context.Context, tenant string) (types []string, err error) {
	err = e.exec(ctx, Read, Stmt{Op: OpTypes, Args: []any{tenant}, Scan: func(r Row) error {
		types = append(types, "")
		return r.Scan(&types[len(types)-1])
	}})
	return types, err
}
