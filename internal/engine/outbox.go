package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/jsondoc"
)

const (
	// The broker closes the channel on a larger body, and the connection on headers over one frame.
	maxEventBody    = 16 << 20
	maxEventHeaders = 64 << 10
	maxRelayedBytes = 8 << 20
	// maxEventBackoff leaves room, within 30 s, for finding and sending the event.
	maxEventBackoff = 25 * time.Second
)

// captureEvent refuses what a broker could never take, and copies the rest.
func captureEvent(ev Event) (Event, error) {
	err := errors.Join(checkName("exchange", ev.Exchange), checkName("routing key", ev.RoutingKey),
		checkName("message id", ev.MessageID), checkName("content type", ev.ContentType), checkName("order key", ev.OrderKey))
	size := 0
	for name, value := range ev.Headers {
		size += len(name) + len(value) + 6
		if err = cmp.Or(err, checkName("name of a header", name)); err == nil && !isText(value) {
			err = fmt.Errorf("%w: header %q is not UTF-8 text, or holds a NUL", ErrInvalid, name)
		}
	}
	switch {
	case err != nil:
	case size > maxEventHeaders:
		err = fmt.Errorf("%w: the headers have %d bytes, and the limit is %d", ErrTooLarge, size, maxEventHeaders)
	case len(ev.Body) > maxEventBody:
		err = fmt.Errorf("%w: the body has %d bytes, and the limit is %d", ErrTooLarge, len(ev.Body), maxEventBody)
	default:
		ev.Body, ev.Headers = append([]byte{}, ev.Body...), maps.Clone(ev.Headers)
		return ev, nil
	}
	return ev, fmt.Errorf("cannot publish the event: %w", err)
}

// PublishIn adds events to the outbox in the caller's transaction.
func (e *Engine) PublishIn(ctx context.Context, tx Runner, events []Event) error {
	if err := e.outside(ctx); err != nil {
		return err
	}
	events = slices.Clone(events)
	for i := range events {
		var err error
		if events[i], err = captureEvent(events[i]); err != nil {
			return err
		}
		events[i].MessageID = cmp.Or(events[i].MessageID, randomID().String())
		events[i] = withTrace(events[i], e.traceparent(ctx))
	}
	t := &txn{e: e, db: tx, joined: true, at: e.now()}
	return t.join(ctx, func(ctx context.Context) error { return t.enqueue(ctx, events) })
}

func (t *txn) publish(events []Event, places lines) {
	if len(events) == 0 {
		return
	}
	t.published = true
	t.send(Stmt{Op: OpPublish, Args: []any{
		column(events, func(ev Event) string { return ev.MessageID }),
		column(events, func(ev Event) string { return ev.Exchange }),
		column(events, func(ev Event) string { return ev.RoutingKey }),
		column(events, func(ev Event) []byte { return ev.Body }),
		column(events, func(ev Event) string { return ev.ContentType }),
		column(events, func(ev Event) string {
			if len(ev.Headers) == 0 {
				return ""
			}
			headers, _ := json.Marshal(ev.Headers) // strings always encode
			return string(headers)
		}),
		column(events, func(ev Event) bool { return ev.DropUnroutable }),
		column(events, func(ev Event) ID { return eventLine(ev.OrderKey) }),
		column(events, func(ev Event) Instant {
			if ev.OrderKey != "" && places.next(eventLine(ev.OrderKey)) > 1 {
				return 0
			}
			return t.at
		}),
		t.at,
	}})
}

// letter is an outbox row.
type letter struct {
	Event
	seq, refusals int64
	line          ID
	err           error
}

func scanLetter(r Row) (*letter, error) {
	l := &letter{}
	var headers string
	err := r.Scan(&l.seq, &l.MessageID, &l.Exchange, &l.RoutingKey, &l.Body, &l.ContentType, &headers, &l.DropUnroutable, &l.refusals, &l.line)
	if l.ContentType == "" && jsondoc.Check(l.Body) == nil {
		l.ContentType = "application/json"
	}
	if headers != "" {
		l.Headers, l.err = parseHeaders(headers)
	}
	return l, err
}

// parseHeaders reads a JSON object. SQL can write any value there, and each is sent as text.
func parseHeaders(text string) (map[string]string, error) {
	var values map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &values); err != nil {
		return nil, fmt.Errorf("%w: its headers are not a JSON object: %w", ErrRefused, err)
	}
	headers := make(map[string]string, len(values))
	for name, value := range values {
		if plain, ok := jsondoc.Text(value); ok {
			headers[name] = plain
		} else if !bytes.Equal(value, []byte("null")) {
			headers[name] = string(value)
		}
	}
	return headers, nil
}

// publisher returns the step that sends a batch of events. Those that the broker has refused before
// have a publisher of their own, so that they never hold up the others.
func (n *node) publisher(refused bool, help signal) func() (bool, error) {
	var mark watermark
	return func() (bool, error) {
		var letters []*letter
		at := n.e.now()
		err := n.e.chore(n.hard, Write, Stmt{
			Op:   OpLeaseEvents,
			Args: []any{mark.from(at), at, at.add(leaseTime), int64(maxRelayed), int64(maxRelayedBytes), refused},
			Scan: func(r Row) error {
				l, err := scanLetter(r)
				letters = append(letters, l)
				return err
			},
		})
		if err != nil || letters == nil {
			mark.advance(at, at)
			return false, err
		}
		full := len(letters) == maxRelayed
		if full {
			help.send()
		}
		slices.SortFunc(letters, func(a, b *letter) int { return cmp.Compare(a.seq, b.seq) })
		sound := filter(letters, func(l *letter) bool { return l.err == nil })
		for i, err := range n.publish(column(sound, func(l *letter) Event { return l.Event })) {
			sound[i].err = err
		}
		return full || help != nil || refused, n.recordLetters(letters)
	}
}

func (n *node) publish(events []Event) []error {
	if len(events) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(n.hard, publishLimit)
	defer cancel()
	return n.e.Broker.Publish(ctx, events)
}

// recordLetters removes the events that were sent and keeps the others. It returns the broker's
// failure, if there was one that is no event's own.
func (n *node) recordLetters(letters []*letter) (failure error) {
	var sent []*letter
	var kept, refusals []int64
	var times []Instant
	var reasons []string
	for _, l := range letters {
		unroutable, next := errors.Is(l.err, ErrUnroutable), n.e.now()
		switch {
		case l.err == nil, unroutable && l.DropUnroutable:
			sent = append(sent, l)
			continue
		case unroutable, errors.Is(l.err, ErrRefused):
			if l.refusals++; l.refusals == 1 {
				n.e.Logger.Warn("an event was not taken, and will be sent again", "message_id", l.MessageID,
					"exchange", l.Exchange, "routing_key", l.RoutingKey, "error", errorText(l.err))
			}
			next = next.add(backoff(time.Second, maxEventBackoff, l.refusals))
		default:
			failure = l.err
		}
		kept, times = append(kept, l.seq), append(times, next)
		refusals, reasons = append(refusals, l.refusals), append(reasons, errorText(l.err))
	}
	stmts := n.e.removeLetters(filter(sent, func(l *letter) bool { return l.line == ID{} }))
	if kept != nil {
		stmts = append(stmts, Stmt{Op: OpUnsent, Args: []any{kept, times, refusals, reasons}})
	}
	if stmts != nil {
		failure = errors.Join(failure, n.e.chore(n.hard, Write, stmts...))
	}
	return errors.Join(failure, n.removeOrdered(filter(sent, func(l *letter) bool { return l.line != ID{} })))
}

var lineMode = Mode{LockWait: 50 * time.Millisecond, IdleLimit: idleLimit, Relaxed: true}

// removeOrdered removes events that have lines. A caller's open transaction may hold one of those.
// Its event then waits elsewhere, and the others do not wait for it.
func (n *node) removeOrdered(letters []*letter) error {
	if len(letters) == 0 {
		return nil
	}
	err := n.e.transact(n.hard, &lineMode, n.e.removeLetters(letters))
	switch half := len(letters) / 2; {
	case err == nil || n.e.driver.Classify(err) != Contended:
		return err
	case half > 0 && n.e.driver.Writers() > 1:
		return errors.Join(n.removeOrdered(letters[:half]), n.removeOrdered(letters[half:]))
	}
	for _, l := range letters {
		select {
		case n.blockedLetters <- l:
		default: // it will be sent again
		}
	}
	return nil
}

// removeBlocked queues for the lines that removeOrdered could not have at once.
func (n *node) removeBlocked() {
	for {
		select {
		case l := <-n.blockedLetters:
			if n.e.transact(n.ctx, &Mode{LockWait: 2 * time.Second, IdleLimit: idleLimit}, n.e.removeLetters([]*letter{l})) == nil {
				n.events.send()
			}
		case <-n.ctx.Done():
			return
		}
	}
}

// removeLetters removes events, and makes the next in each one's line due.
func (e *Engine) removeLetters(letters []*letter) []Stmt {
	if len(letters) == 0 {
		return nil
	}
	remove := Stmt{Op: OpSent, Args: []any{column(letters, func(l *letter) int64 { return l.seq })}}
	leaving := map[ID]int64{}
	for _, l := range letters {
		leaving[l.line] = 0
	}
	if delete(leaving, ID{}); len(leaving) == 0 {
		return []Stmt{remove}
	}
	left := sortedKeys(leaving, compareIDs)
	return []Stmt{lockStmt(leaving), remove, {Op: OpPromoteEvents, Args: []any{left, e.now()}}, {Op: OpCloseLines, Args: []any{left}}}
}
