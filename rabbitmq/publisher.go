package rabbitmq

import (
	"errors"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/engine"
)

// safeBody is a size that any broker is expected to accept.
const safeBody = 64 << 10

// publisher is a publishing connection, used by one call at a time.
//
// The broker refuses an event by closing the channel. That names no event, and loses the confirms
// of those before it, which must then be sent again. So an event shares a wave with others only if
// the broker has accepted its exchange and its size before; otherwise it goes alone.
type publisher struct {
	conn     *connection
	line     *line
	patience time.Duration

	knownExchanges map[string]bool
	knownSize      int
}

func newPublisher(conn *connection, patience time.Duration) *publisher {
	return &publisher{conn: conn, patience: patience, knownExchanges: map[string]bool{}, knownSize: safeBody}
}

// publish replaces each errPending in results, unless the connection fails first.
func (p *publisher) publish(events []engine.Event, results []error) error {
	var todo []int
	for i := range events {
		if err := checkEvent(&events[i], p.conn.amqp.Config.FrameSize); err != nil {
			results[i] = err
		} else {
			todo = append(todo, i)
		}
	}
	// suspects counts the events at the head of todo that shared a wave with an offender.
	for suspects := 0; len(todo) > 0; {
		w := p.nextWave(events, todo, suspects > 0)
		suspects = max(suspects-1, 0)
		todo = todo[len(w.members):]
		err := p.send(w, results, len(todo) > 0)
		switch {
		case err == nil:
			p.learn(w)
		case !isRefusal(err):
			return err
		case len(w.members) == 1:
			delete(p.knownExchanges, events[w.members[0]].Exchange)
			refuseAlike(err, w.members[0], todo, events, results)
			todo = pending(todo, results)
		default:
			unsettled := pending(w.members, results)
			todo, suspects = slices.Concat(unsettled, todo), len(unsettled)
		}
	}
	return nil
}

func (p *publisher) nextWave(events []engine.Event, todo []int, alone bool) *wave {
	w := newWave(events)
	w.add(todo[0])
	if alone || !p.knows(&events[todo[0]]) {
		return w
	}
	for _, i := range todo[1:] {
		if !p.knows(&events[i]) || !w.add(i) {
			break
		}
	}
	return w
}

func (p *publisher) knows(e *engine.Event) bool {
	return p.knownExchanges[e.Exchange] && len(e.Body) <= p.knownSize
}

func (p *publisher) learn(w *wave) {
	// Any further members were known already.
	e := &w.events[w.members[0]]
	p.knownExchanges[e.Exchange] = true
	p.knownSize = max(p.knownSize, len(e.Body))
}

func (p *publisher) send(w *wave, results []error, othersWait bool) (err error) {
	if p.line == nil || p.line.ch.IsClosed() {
		if p.line, err = openLine(p.conn); err != nil {
			return err
		}
	}
	if othersWait {
		return p.line.send(w, results, p.patience)
	}
	return p.line.send(w, results, 0)
}

func isRefusal(err error) bool {
	switch replyCode(err) {
	case amqp.NotFound, amqp.AccessRefused, amqp.PreconditionFailed, amqp.ContentTooLarge:
		return true
	default:
		return false
	}
}

// refuseAlike gives the broker's refusal to the offender, and to the events of todo that are bound
// to meet the same one. A permission may depend on the routing key; an exchange's absence does not.
func refuseAlike(reason error, offender int, todo []int, events []engine.Event, results []error) {
	verdict, code, o := refused("%v", reason), replyCode(reason), &events[offender]
	results[offender] = verdict
	for _, i := range todo {
		e := &events[i]
		if e.Exchange == o.Exchange && (code == amqp.NotFound || code == amqp.AccessRefused && e.RoutingKey == o.RoutingKey) {
			results[i] = verdict
		}
	}
}

// pending keeps, in place, the indexes that have no result yet.
func pending(indexes []int, results []error) []int {
	return slices.DeleteFunc(indexes, func(i int) bool { return !errors.Is(results[i], errPending) })
}
