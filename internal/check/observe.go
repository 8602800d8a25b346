package check

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/amqpproxy"
	"github.com/onceward/onceward/internal/evidence"
)

// observe runs on a proxy's goroutines. Other queues that the consumer reads are its own business.
func (s *session) observe(ctx context.Context, in *instance, e amqpproxy.Event) amqpproxy.Action {
	if e.Queue == s.Queue {
		s.observeQueue(ctx, in, e.Kind)
	}
	e.Deliveries = slices.DeleteFunc(slices.Clone(e.Deliveries), func(d amqpproxy.Delivery) bool { return !s.owns(in, e.Kind, d) })
	if len(e.Deliveries) == 0 {
		return amqpproxy.Pass
	}
	at, action := time.Now(), amqpproxy.Pass
	if spring := s.book.locked(func() trap { return s.book.trap }); spring != nil {
		action = spring(in, e)
	}
	if e.Kind == amqpproxy.Delivered {
		at = time.Now() // it may have been held back
	}
	for _, d := range e.Deliveries {
		if k := s.book.find(d.MessageID); action == amqpproxy.Pass {
			s.book.enter(k, in.name, e.Kind, d, at)
		} else {
			k.run.Event(evidence.Event{At: at, Actor: in.name, Kind: evidence.Fault, Key: k.id, Detail: "acknowledgement withheld from the broker"})
		}
	}
	return action
}

// owns stops the check at somebody else's message, which a later kill could lose or double. Killed
// before it can read that message, the consumer leaves it in the queue.
func (s *session) owns(in *instance, kind amqpproxy.Kind, d amqpproxy.Delivery) bool {
	if d.Queue != s.Queue {
		return false
	}
	if s.book.find(d.MessageID) == nil {
		s.book.fail(fmt.Errorf("a message that check did not publish arrived on queue %q: name one that nothing else uses", s.Queue))
		if kind == amqpproxy.Delivered && !d.AutoAck {
			s.kill(in, "to keep it from a message that is not the checker's")
		}
		return false
	}
	return true
}

func (s *session) observeQueue(ctx context.Context, in *instance, kind amqpproxy.Kind) {
	switch kind {
	case amqpproxy.Needed:
		// This is the last moment, so a consumer that declares the queue its own way has done so.
		s.declaring.Do(func() {
			if err := s.queue.declareIfMissing(ctx); err != nil {
				s.book.fail(fmt.Errorf("declare queue %q: %w", s.Queue, err))
			}
		})
	case amqpproxy.Subscribed, amqpproxy.Polled:
		if !in.reading.Swap(true) {
			s.event(evidence.Event{Actor: in.name, Kind: evidence.Repair, Detail: "started, and reads from the queue"})
		}
	}
}

func (s *session) observeCommit() {
	if call := s.book.locked(func() func() { return s.book.commit }); call != nil {
		call()
	}
}

func (s *session) event(e evidence.Event) { s.book.current().Event(e) }
