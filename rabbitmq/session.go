package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/engine"
)

const (
	// fillPatience is how long a change of prefetch waits for the old window to fill.
	fillPatience = 250 * time.Millisecond
	// cancelPatience is how long acknowledgements wait for the reply to a cancellation.
	cancelPatience = 250 * time.Millisecond
)

var errCancelled = errors.New("the broker cancelled the consumer: the queue was deleted, or its node lost")

// session is a subscription's life on one channel.
type session struct {
	*consumer
	conn   *connection
	ch     *amqp.Channel
	closed chan *amqp.Error
	acks   *acker
	// tasks end before the connection closes, and discarding after.
	tasks, discarding sync.WaitGroup

	feed feed
	// next brings the feed that replaces this one, or is closed if there is none. It is nil unless
	// the prefetch is being changed.
	next    chan feed
	lastTag uint64
}

// feed is one AMQP consumer. Its prefetch is fixed, so another prefetch takes another feed.
type feed struct {
	serial     int
	prefetch   int
	deliveries <-chan amqp.Delivery
	// after is the last tag that earlier feeds brought.
	after uint64
}

func (f feed) name() string { return "onceward-" + strconv.Itoa(f.serial) }

func newSession(c *consumer, conn *connection, ch *amqp.Channel) (*session, error) {
	s := &session{
		consumer: c,
		conn:     conn,
		ch:       ch,
		closed:   ch.NotifyClose(make(chan *amqp.Error, 1)),
		acks:     &acker{ch: ch, sock: conn.sock, held: &c.held, wake: make(chan struct{}, 1), hurry: make(chan struct{}, 1)},
	}
	var err error
	if s.feed, err = s.subscribe(1, c.sizer.prefetch); err != nil {
		return nil, fmt.Errorf("subscribe: %w", err)
	}
	return s, nil
}

func (s *session) subscribe(serial, prefetch int) (feed, error) {
	f := feed{serial: serial, prefetch: prefetch}
	err := s.ch.Qos(prefetch, 0, false)
	if err == nil {
		f.deliveries, err = s.ch.Consume(s.sub.Queue, f.name(), false, false, false, false, nil)
	}
	return f, err
}

// run hands messages over until the channel fails or ctx ends, and closes the connection.
func (s *session) run(ctx context.Context) error {
	stopAcks := make(chan struct{})
	var acking sync.WaitGroup
	acking.Go(func() { s.acks.run(stopAcks) })

	s.sub.Live(true)
	err := s.pump(ctx)
	s.sub.Live(false)
	stopping := ctx.Err() != nil
	if stopping {
		s.stopFeed()
		s.held.awaitEmpty()
	}

	defer time.AfterFunc(closeGrace, s.conn.sock.drop).Stop()
	close(stopAcks)
	acking.Wait()
	s.tasks.Wait()
	if stopping {
		s.awaitAcksApplied()
	}
	s.conn.close()
	s.discarding.Wait()
	return err
}

func (s *session) pump(ctx context.Context) error {
	for ctx.Err() == nil {
		select {
		case d, ok := <-s.feed.deliveries:
			if ok {
				s.handOver(&d)
			} else if err := s.nextFeed(ctx); err != nil {
				return err
			}
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (s *session) handOver(d *amqp.Delivery) {
	msg := toMessage(s.sub.Queue, d)
	size := footprint(&msg)
	s.lastTag = d.DeliveryTag
	s.sub.Deliver(engine.Delivery{Message: msg, Redelivered: d.Redelivered, Settler: s.acks.track(d.DeliveryTag, size)})

	s.sizer.observe(size)
	if s.next == nil && s.sizer.prefetch != s.feed.prefetch {
		s.changePrefetch(s.sizer.prefetch)
	}
}

// changePrefetch replaces the feed in the background, since the broker's replies queue up behind
// deliveries that pump must take. What the old feed brought stays valid on the channel.
func (s *session) changePrefetch(prefetch int) {
	old, next := s.feed, make(chan feed, 1)
	s.next = next
	s.tasks.Go(func() {
		defer close(next)
		if s.retire(old) != nil {
			return
		}
		if f, err := s.subscribe(old.serial+1, prefetch); err == nil {
			next <- f
		}
	})
}

// retire cancels a feed at a moment when nothing is on its way, because a quorum queue requeues
// whatever is. With acknowledgements kept back, the window fills or else the queue has run dry.
func (s *session) retire(f feed) error {
	s.acks.sending.Lock()
	resume := sync.OnceFunc(s.acks.sending.Unlock)
	defer resume()
	for start := time.Now(); s.acks.countAfter(f.after) < f.prefetch && time.Since(start) < fillPatience; {
		time.Sleep(time.Millisecond)
	}
	defer time.AfterFunc(cancelPatience, resume).Stop()
	return s.ch.Cancel(f.name(), false)
}

// nextFeed moves on from a feed that has ended, or says why there is no other.
func (s *session) nextFeed(ctx context.Context) error {
	if s.next != nil {
		select {
		case f, ok := <-s.next:
			if s.next = nil; ok {
				f.after = s.lastTag
				s.feed = f
				return nil
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if s.ch.IsClosed() {
		return fmt.Errorf("the subscription ended: %w", closeReason(s.closed))
	}
	return errCancelled
}

// stopFeed ends the handing over. An ordered subscription stays subscribed until its connection
// closes, which passes the turn on and returns its messages in one step.
func (s *session) stopFeed() {
	if s.sub.Ordered {
		s.discarding.Go(func() { discard(s.feed.deliveries) })
	} else {
		s.tasks.Go(s.unsubscribe)
	}
}

// unsubscribe stops the last acknowledgements from drawing more messages. Those already on their
// way never enter the window, and go back to the queue when the connection closes.
func (s *session) unsubscribe() {
	f := s.feed
	if s.next != nil {
		discard(f.deliveries)
		var ok bool
		if f, ok = <-s.next; !ok {
			return
		}
	}
	s.tasks.Go(func() { discard(f.deliveries) })
	if s.ch.Cancel(f.name(), false) != nil {
		s.conn.sock.drop()
	}
}

// awaitAcksApplied makes two round trips through the queue itself. A channel keeps acknowledgements
// back from a quorum queue that lags, and forgets them if it is closed first. Subscribing is the
// gentlest request that waits for the queue: it draws one message at most, which then goes back.
func (s *session) awaitAcksApplied() {
	if f, err := s.subscribe(0, 1); err == nil {
		_ = s.ch.Cancel(f.name(), false) // At worst, finished messages come again as duplicates.
	}
}

func discard(deliveries <-chan amqp.Delivery) {
	for range deliveries { //nolint:revive // Receiving is all there is to do.
	}
}
