package conformance_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

// payments is the one queue that a memoryBroker has.
const payments = "payments"

// memoryBroker delivers what a test sends, and keeps what is published. It delivers no
// notifications and never reports their queue as live, so stored jobs are claimed directly.
type memoryBroker struct {
	w                *world
	queue            chan engine.Delivery
	acked, abandoned atomic.Int64

	mu     sync.Mutex
	events []engine.Event
}

func (w *world) broker() *memoryBroker {
	return &memoryBroker{w: w, queue: make(chan engine.Delivery, 4096)}
}

// send delivers a credit of 1 for each key.
func (b *memoryBroker) send(keys ...string) {
	for _, key := range keys {
		b.deliver(onceward.Message{MessageID: key, Body: []byte(`{"amount":1}`)})
	}
}

func (b *memoryBroker) deliver(m onceward.Message) {
	m.Queue = payments
	b.queue <- engine.Delivery{Message: m}
}

func (b *memoryBroker) awaitAcks(n int) {
	b.w.Helper()
	b.w.eventually("the acknowledgements", func() bool { return b.acked.Load() >= int64(n) })
	b.w.equal("acknowledgements", b.acked.Load(), int64(n))
}

// published lists the events that were sent to an exchange.
func (b *memoryBroker) published(exchange string) []engine.Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.events), func(e engine.Event) bool { return e.Exchange != exchange })
}

func (b *memoryBroker) Publish(_ context.Context, events []engine.Event) []error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events = append(b.events, events...)
	return make([]error, len(events))
}

func (b *memoryBroker) Consume(ctx context.Context, sub engine.Subscription) {
	if sub.Queue != payments || sub.Ready(ctx) != nil {
		<-ctx.Done()
		return
	}
	var unsettled sync.WaitGroup
	defer unsettled.Wait()
	for {
		select {
		case d := <-b.queue:
			unsettled.Add(1)
			d.Settler = settler{b, &unsettled}
			sub.Deliver(d)
		case <-ctx.Done():
			return
		}
	}
}

type settler struct {
	*memoryBroker
	unsettled *sync.WaitGroup
}

func (s settler) Ack()     { s.acked.Add(1); s.unsettled.Done() }
func (s settler) Abandon() { s.abandoned.Add(1); s.unsettled.Done() }

// consuming opens a process whose credit jobs also come from a broker of its own.
func (w *world) consuming(s settings, h handler, options ...onceward.Option) (*process, jobType, *memoryBroker) {
	b := w.broker()
	s.Broker = b
	p := w.open(s)
	credits := p.handle("credit", h, options...)
	credits.Consume(onceward.Source{Queue: payments})
	return p, credits, b
}
