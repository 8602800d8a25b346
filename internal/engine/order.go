package engine

import (
	"bytes"
	"context"
)

// Jobs that share a tenant and an order key form a line, and so do events that share an order key.
// A line has a row while anything is in it. Only its head is due, and the rest wait.
//
// Whoever joins or leaves a line holds its row's lock until the commit. So places are given out in
// commit order, a joiner that finds no row is the head, and a joiner that finds one is sure to be
// seen by the leaver that promotes it.

// line is zero for a job that has no order key.
func (j *job) line() ID {
	if j.orderKey != "" && j.lineID == (ID{}) {
		j.lineID = jobLine(j.tenant, j.orderKey)
	}
	return j.lineID
}

func jobLine(tenant, key string) ID { return deriveID("order", tenant, key) }

func eventLine(key string) ID {
	if key == "" {
		return ID{}
	}
	return deriveID("event order", key)
}

// joins reports whether the outcome takes a new place at the tail. A retry keeps the place that it has.
func (j *job) joins(o outcome) bool { return j.orderKey != "" && j.place == 0 && !o.status.Ended() }

// lines hands out the places that a transaction has reserved.
type lines map[ID]int64

// next is the next place in a line. The first place of a line's row is its head.
func (l lines) next(line ID) int64 {
	l[line]++
	return l[line]
}

// lockLines locks the lines that the transaction's jobs and events join or leave. It returns the
// places reserved, and the statements to send after the joiners are written.
func (t *txn) lockLines(ctx context.Context, events []Event) (places lines, promote []Stmt, err error) {
	joining, leaving := map[ID]int64{}, map[ID]int64{}
	for _, j := range t.scheduled {
		if j.joins(j.try) {
			joining[j.line()]++
		}
	}
	for _, ev := range events {
		if ev.OrderKey != "" {
			joining[eventLine(ev.OrderKey)]++
		}
	}
	for _, j := range t.jobs {
		if j.won && j.place != 0 && j.try.status.Ended() {
			leaving[j.line()] = 0
			joining[j.line()] += 0
		}
	}
	if len(joining) == 0 {
		return nil, nil, nil
	}

	places = lines{}
	lock := lockStmt(joining)
	lock.Scan = func(r Row) error {
		var line ID
		var last int64
		err := r.Scan(&line, &last)
		places[line] = last - joining[line]
		return err
	}
	if t.send(lock); len(leaving) > 0 {
		left := sortedKeys(leaving, compareIDs)
		promote = []Stmt{
			{Op: OpPromote, Args: []any{left, t.at}, Scan: func(r Row) error {
				var d dueAt
				err := r.Scan(&d.typ, &d.priority)
				t.due[d] = true
				return err
			}},
			{Op: OpCloseLines, Args: []any{left}},
		}
	}
	for _, n := range joining {
		if n > 0 {
			return places, promote, t.flush(ctx)
		}
	}
	return places, promote, nil
}

func lockStmt(joining map[ID]int64) Stmt {
	ids := sortedKeys(joining, compareIDs)
	return Stmt{Op: OpLockLines, Args: []any{ids, column(ids, func(id ID) int64 { return joining[id] })}}
}

func compareIDs(a, b ID) int { return bytes.Compare(a[:], b[:]) }

// convoy keeps one process's jobs of a line in the order in which they arrived: while some are in a
// lane, later ones are parked. The committer's lock guards it.
type convoy struct {
	travelling map[ID]int
	parked     map[ID][]*job
}

// board returns the jobs that can go now, and parks the others.
func (c *convoy) board(jobs []*job) (going []*job) {
	if c.travelling == nil {
		c.travelling, c.parked = map[ID]int{}, map[ID][]*job{}
	}
	for _, j := range jobs {
		if line := j.line(); c.travelling[line] > 0 {
			c.parked[line] = append(c.parked[line], j)
		} else {
			going = append(going, j)
		}
	}
	for _, j := range going {
		c.travelling[j.line()]++
	}
	return going
}

// arrive returns the parked jobs that can go now that these are done.
func (c *convoy) arrive(jobs []*job) (freed []*job) {
	for _, j := range jobs {
		line := j.line()
		if c.travelling[line]--; c.travelling[line] == 0 {
			freed = append(freed, c.parked[line]...)
			delete(c.travelling, line)
			delete(c.parked, line)
		}
	}
	return freed
}

// splitLines divides jobs into two sets that share no line. The second is empty if there is only one.
func splitLines(jobs []*job) (left, right []*job) {
	toRight := map[ID]bool{}
	for _, j := range jobs {
		if _, seen := toRight[j.line()]; !seen {
			toRight[j.line()] = len(toRight)%2 == 1
		}
		if toRight[j.line()] {
			right = append(right, j)
		} else {
			left = append(left, j)
		}
	}
	return left, right
}
