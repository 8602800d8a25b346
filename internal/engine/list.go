package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// AllTenants stands for every tenant in a query. No job can have it as its own.
const AllTenants = "*"

// Filter selects one tenant's jobs, or those of AllTenants. Its other fields select everything if
// they are empty.
type Filter struct {
	Tenant, Type, Key string
	Status            Status
	// Since and Until bound the time at which a job was created. Until is not included.
	Since, Until time.Time
	// Error selects the retrying and failed jobs whose latest error contains it, or has it as its cause.
	Error string
	// Cause selects only those of one ErrorGroup.
	Cause string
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

var endOfTime = Instant(latest.UnixMicro())

// position is a job's place in a list.
type position struct {
	created Instant
	id      ID
	size    int64
}

func positionID(p position) ID { return p.id }

func (p position) compare(q position) int {
	return cmp.Or(cmp.Compare(p.created, q.created), compareIDs(p.id, q.id))
}

func parseCursor(cursor string) (position, error) {
	if cursor == "" {
		return position{created: endOfTime}, nil
	}
	micros, text, _ := strings.Cut(cursor, ".")
	created, err := strconv.ParseInt(micros, 10, 64)
	id, badID := ParseID(text)
	if err != nil || badID != nil || created <= 0 || Instant(created) > endOfTime {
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
	case !isText(f.Error + f.Cause):
		return fmt.Errorf("%w: the error to look for is not UTF-8 text", ErrInvalid)
	}
	return cmp.Or(checkName("tenant", f.Tenant), checkName("type", f.Type), checkName("key", f.Key))
}

// List reads a page of jobs.
func (e *Engine) List(ctx context.Context, f Filter) (Page, error) {
	after, err := parseCursor(f.Cursor)
	if err != nil {
		return Page{}, err
	}
	limit := cmp.Or(f.Limit, 100)
	s, err := e.search(ctx, f, statuses, OpNewest, limit+1)
	if err != nil {
		return Page{}, err
	}
	found, err := s.after(ctx, e, after)
	if err != nil {
		return Page{}, e.unavailable(err)
	}
	var page Page
	n := 0
	for size := int64(0); n < min(limit, len(found)) && size < maxPageBytes; n++ {
		size += found[n].size
	}
	if n < len(found) {
		page.Next = fmt.Sprintf("%d.%s", found[n-1].created, found[n-1].id)
	}
	records, err := e.records(ctx, column(found[:n], positionID))
	page.Jobs = filter(records, func(r *Record) bool { return f.Status == "" || r.Status == f.Status })
	return page, err
}

// search walks the jobs that a filter selects. One index, on tenant, type, status and time, serves
// every filter: each of its ranges gives a page, and the pages are merged.
type search struct {
	ranges              []jobRange
	op                  Op
	since, until        Instant
	key, errText, cause string
	limit               int
}

type jobRange struct {
	tenant, typ string
	status      Status
}

func (e *Engine) search(ctx context.Context, f Filter, among []Status, op Op, limit int) (search, error) {
	if err := f.check(); err != nil {
		return search{}, err
	}
	bound := func(t time.Time, open Instant) Instant {
		if t.IsZero() {
			return open
		}
		return min(max(Instant(t.UnixMicro()), dawn), endOfTime)
	}
	ranges, err := e.ranges(ctx, f, filter(among, func(s Status) bool {
		return (f.Status == "" || s == f.Status) && (f.Error+f.Cause == "" || s == Retrying || s == Failed)
	}))
	return search{
		ranges: ranges, op: op, since: bound(f.Since, dawn), until: bound(f.Until, endOfTime),
		key: f.Key, errText: f.Error, cause: f.Cause, limit: limit,
	}, e.unavailable(err)
}

// ranges gives the index's ranges for these statuses. The counts say which tenants and types there are.
func (e *Engine) ranges(ctx context.Context, f Filter, among []Status) (ranges []jobRange, err error) {
	pairs := map[jobRange]bool{}
	if f.Tenant != AllTenants && f.Type != "" {
		pairs[jobRange{tenant: f.Tenant, typ: f.Type}] = true
	} else {
		err = e.exec(ctx, Read, Stmt{Op: OpCounted, Args: []any{f.Tenant}, Scan: func(r Row) error {
			var pair jobRange
			err := r.Scan(&pair.tenant, &pair.typ)
			if f.Type == "" || f.Type == pair.typ {
				pairs[pair] = true
			}
			return err
		}})
	}
	for r := range pairs {
		for _, r.status = range among {
			ranges = append(ranges, r)
		}
	}
	return ranges, err
}

// after finds the next jobs past a position, in the search's order.
func (s search) after(ctx context.Context, e *Engine, at position) (found []position, err error) {
	order := position.compare
	since, until := max(s.since, at.created), s.until
	if s.op == OpNewest {
		order = func(p, q position) int { return q.compare(p) }
		since, until = s.since, min(s.until, at.created+1)
	}
	scan := func(r Row) error {
		var p position
		err := r.Scan(&p.id, &p.created, &p.size)
		if order(at, p) < 0 {
			found = append(found, p)
		}
		return err
	}
	if len(s.ranges) > 0 {
		err = e.exec(ctx, Read, column(s.ranges, func(r jobRange) Stmt {
			args := []any{r.tenant, r.typ, string(r.status), since, until, s.errText, s.cause}
			if s.key != "" {
				return Stmt{Op: OpKeyed, Args: append(args, e.JobID(r.tenant, r.typ, s.key)), Scan: scan}
			}
			return Stmt{Op: s.op, Args: append(args, at.created, at.id, int64(s.limit), shelf(r.tenant, r.typ, string(r.status))), Scan: scan}
		})...)
	}
	slices.SortFunc(found, order)
	// A job whose status changed between two ranges is in both.
	found = slices.CompactFunc(found, func(p, q position) bool { return p.id == q.id })
	return found[:min(len(found), s.limit)], err
}
