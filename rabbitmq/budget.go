package rabbitmq

import "sync"

const (
	// maxHeld bounds the bytes of one subscription's unsettled messages.
	maxHeld = 32 << 20

	minPrefetch   = 2
	firstPrefetch = 8
	maxPrefetch   = 2048
	// orderedPrefetch never changes: subscribing again would pass the turn to another consumer, which
	// would take later messages while this one still holds earlier ones.
	orderedPrefetch = 512
)

// budget counts the bytes that were handed over and are not yet settled, whichever connection or
// consumer tag brought them. The prefetch normally keeps them under maxHeld. When messages suddenly
// grow it cannot, and the socket stops reading instead.
type budget struct {
	mu    sync.Mutex
	bytes int
	// eased is closed when bytes next falls to maxHeld or to zero. It is nil if nobody waits.
	eased chan struct{}
}

func (b *budget) take(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bytes += size
}

func (b *budget) release(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wasFull := b.bytes > maxHeld
	b.bytes -= size
	if b.eased != nil && (b.bytes == 0 || wasFull && b.bytes <= maxHeld) {
		close(b.eased)
		b.eased = nil
	}
}

func (b *budget) awaitRoom(giveUp <-chan struct{}) { b.await(maxHeld, giveUp) }

func (b *budget) awaitEmpty() { b.await(0, nil) }

func (b *budget) await(limit int, giveUp <-chan struct{}) {
	for {
		b.mu.Lock()
		if b.bytes <= limit {
			b.mu.Unlock()
			return
		}
		if b.eased == nil {
			b.eased = make(chan struct{})
		}
		eased := b.eased
		b.mu.Unlock()
		select {
		case <-eased:
		case <-giveUp:
			return
		}
	}
}

// sizer chooses the prefetch from the sizes of messages, a window at a time. It aims a window at
// half of maxHeld and tolerates a wide band around that, since a change means subscribing again.
type sizer struct {
	prefetch     int
	fixed        bool
	count, bytes int
}

func newSizer(ordered bool) sizer {
	if ordered {
		return sizer{prefetch: orderedPrefetch, fixed: true}
	}
	return sizer{prefetch: firstPrefetch}
}

func (s *sizer) observe(size int) {
	if s.fixed {
		return
	}
	s.count++
	s.bytes += size
	overflowed := s.bytes > maxHeld
	if s.count < s.prefetch && !overflowed {
		return
	}
	fit := min(max(maxHeld/2/(s.bytes/s.count), minPrefetch), maxPrefetch)
	if overflowed || fit >= min(4*s.prefetch, maxPrefetch) {
		s.prefetch = fit
	}
	s.count, s.bytes = 0, 0
}
