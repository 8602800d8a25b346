package rabbitmq

import (
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/engine"
)

const (
	maxWave = 1024
	// confirmPatience is how long a queue that does not confirm can hold up the waves behind it.
	confirmPatience = 3 * time.Second
)

var (
	errNacked      = refused("a queue rejected it (basic.nack): it is full or unavailable")
	errUnconfirmed = fmt.Errorf("publish: no confirm in %v", confirmPatience)
	bodySeed       = maphash.MakeSeed()
)

// wave is a run of events that are in flight together. A return carries no sequence number, so the
// members of a wave must differ in what it does carry.
type wave struct {
	events  []engine.Event
	members []int
	byLook  map[look]int
}

type look struct {
	exchange, routingKey, messageID string
	body                            uint64
}

func newWave(events []engine.Event) *wave { return &wave{events: events, byLook: map[look]int{}} }

// add takes in the event at index i, unless the wave is full or holds one that looks the same.
func (w *wave) add(i int) bool {
	e := &w.events[i]
	l := look{e.Exchange, e.RoutingKey, e.MessageID, maphash.Bytes(bodySeed, e.Body)}
	if _, twin := w.byLook[l]; twin || len(w.members) == maxWave {
		return false
	}
	w.byLook[l] = i
	w.members = append(w.members, i)
	return true
}

// line is a channel in confirm mode.
type line struct {
	ch     *amqp.Channel
	sock   *socket
	closed chan *amqp.Error
	// returns has room for a whole wave: the library drops a return that finds it full.
	returns chan amqp.Return
}

func openLine(conn *connection) (*line, error) {
	ch, err := conn.amqp.Channel()
	if err == nil {
		err = ch.Confirm(false)
	}
	if err != nil {
		// Flattened, because this must not pass for the refusal of an event.
		return nil, errors.New("open a channel: " + err.Error())
	}
	return &line{
		ch:      ch,
		sock:    conn.sock,
		closed:  ch.NotifyClose(make(chan *amqp.Error, 1)),
		returns: ch.NotifyReturn(make(chan amqp.Return, maxWave)),
	}, nil
}

// send publishes a wave and records its results. If the channel fails it returns the reason, and
// the members whose fate is unknown stay pending.
func (l *line) send(w *wave, results []error, patience time.Duration) error {
	confirms := l.write(w)
	unacked := errNacked
	var failure error
	if !awaitConfirms(confirms, patience) {
		// A late confirm or return must not reach the next wave.
		unacked, failure = errUnconfirmed, l.ch.Close()
	} else if len(confirms) < len(w.members) || l.ch.IsClosed() {
		failure = closeReason(l.closed)
	}
	for n, confirm := range confirms {
		if confirm.Acked() {
			results[w.members[n]] = nil
		} else if failure == nil {
			results[w.members[n]] = unacked
		}
	}
	// A return precedes its confirm, so all that concern a confirmed event are here by now.
	for len(l.returns) > 0 {
		r := <-l.returns
		i, ok := w.byLook[look{r.Exchange, r.RoutingKey, r.MessageId, maphash.Bytes(bodySeed, r.Body)}]
		if !ok {
			return w.doubt(results)
		}
		results[i] = fmt.Errorf("%w: exchange %q, routing key %q", engine.ErrUnroutable, r.Exchange, r.RoutingKey)
	}
	return failure
}

// doubt withdraws the wave's results after a return that matches no member, as when a plugin has
// rewritten the message. Any of them may be the one that was not delivered.
func (w *wave) doubt(results []error) error {
	for _, i := range w.members {
		results[i] = errPending
	}
	return errors.New("the broker returned a message that matches no event")
}

// write returns fewer confirms than the wave has members only if the channel is closing.
func (l *line) write(w *wave) []*amqp.DeferredConfirmation {
	confirms := make([]*amqp.DeferredConfirmation, 0, len(w.members))
	now := time.Now()
	l.sock.batch(func() {
		for _, i := range w.members {
			e := &w.events[i]
			confirm, err := l.ch.PublishWithDeferredConfirm(e.Exchange, e.RoutingKey, true, false, toPublishing(e, now))
			if err != nil {
				return
			}
			confirms = append(confirms, confirm)
		}
	})
	return confirms
}

// awaitConfirms reports whether every confirm was resolved, as all are when the channel closes.
// A patience of zero sets no limit.
func awaitConfirms(confirms []*amqp.DeferredConfirmation, patience time.Duration) bool {
	var giveUp <-chan time.Time
	if patience > 0 {
		giveUp = time.After(patience)
	}
	for _, confirm := range confirms {
		select {
		case <-confirm.Done():
		case <-giveUp:
			return false
		}
	}
	return true
}
