package engine

import (
	"context"
	"sync"
	"time"
)

// health is what the heartbeat knows of the database.
type health struct {
	poke signal

	mu                   sync.Mutex
	changed              chan struct{}
	up                   bool
	lastBeat, lastOutage time.Time
}

func (h *health) record(began time.Time, up, outage bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastBeat, h.up = began, up
	if outage {
		h.lastOutage = time.Now()
	}
	close(h.changed)
	h.changed = make(chan struct{})
}

// well reports whether the database took the latest beat.
func (h *health) well() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.up
}

// shaky reports whether the database has been away lately.
func (h *health) shaky() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Since(h.lastOutage) < time.Minute
}

// until waits for cond, which it calls under the lock.
func (h *health) until(ctx context.Context, cond func() bool) error {
	for ctx.Err() == nil {
		h.mu.Lock()
		met, changed := cond(), h.changed
		h.mu.Unlock()
		if met {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// await waits until the database has taken this node's latest beat.
func (h *health) await(ctx context.Context) error {
	return h.until(ctx, func() bool { return h.up })
}

// outageSince reports, on the evidence of a fresh beat, whether the database has been away at or
// shortly before t. Pooled connections that an outage broke can fail a little after it.
func (h *health) outageSince(ctx context.Context, t time.Time) (outage bool) {
	asked := time.Now()
	h.poke.send()
	err := h.until(ctx, func() bool {
		outage = h.lastOutage.After(t.Add(-2 * time.Second))
		return outage || h.lastBeat.After(asked)
	})
	return outage || err != nil
}
