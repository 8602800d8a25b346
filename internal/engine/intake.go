package engine

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// sqlInlet routes the rows that SQL submits. They are treated as messages from a queue with no name.
var sqlInlet = &inlet{router: func(m *Message) (Route, error) {
	return Route{Type: m.Type, Key: m.MessageID, Tenant: m.Headers["tenant"]}, nil
}}

// intakeRow is a delivery whose acknowledgement is the removal of its row.
type intakeRow struct {
	seq     int64
	message Message
	settled chan<- int64
}

func (r *intakeRow) Ack()     { r.settled <- r.seq }
func (r *intakeRow) Abandon() { r.settled <- 0 }

// takeIntake turns a batch of submissions from SQL into stored jobs.
func (n *node) takeIntake() (more bool, err error) {
	var rows []*intakeRow
	at := n.e.now()
	err = n.e.chore(n.hard, Write, Stmt{
		Op: OpLeaseIntake, Args: []any{at, at.add(leaseTime), int64(maxRelayed), int64(maxRelayedBytes)},
		Scan: func(r Row) error {
			var row intakeRow
			var tenant string
			err := r.Scan(&row.seq, &tenant, &row.message.Type, &row.message.MessageID, &row.message.Body)
			if rows = append(rows, &row); tenant != "" {
				row.message.Headers = map[string]string{"tenant": tenant}
			}
			return err
		},
	})
	if err != nil || rows == nil {
		return false, err
	}
	slices.SortFunc(rows, func(a, b *intakeRow) int { return cmp.Compare(a.seq, b.seq) })
	settled := make(chan int64, len(rows))
	for _, row := range rows {
		row.settled = settled
		// Marked as redelivered, a row is adopted: it is never held for as long as a handler takes.
		n.deliver(sqlInlet, Delivery{Message: row.message, Redelivered: true, Settler: row})
	}
	return true, n.removeIntake(settled, len(rows))
}

// removeIntake removes rows as their jobs commit. It leaves any that are blocked for long to be
// leased again, as duplicates.
func (n *node) removeIntake(settled <-chan int64, rows int) error {
	var taken []int64
	patience := time.NewTimer(leaseTime / 2)
	defer patience.Stop()
	var err error
	for ; rows > 0 && err == nil; rows-- {
		select {
		case seq := <-settled:
			taken = append(taken, seq)
		case <-patience.C:
			err = errors.New("some are slow to commit")
		}
	}
	if taken == nil {
		return err
	}
	return errors.Join(err, n.e.chore(n.hard, Write, Stmt{Op: OpTaken, Args: []any{taken}}))
}
