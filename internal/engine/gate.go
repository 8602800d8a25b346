package engine

import (
	"context"
	"sync"
)

// gate counts the jobs between their start and their commit, and can keep new ones out.
type gate struct {
	mu      sync.Mutex
	changed sync.Cond
	inside  int
	closed  bool
}

// enter waits until the gate is open, and reports whether ctx still lives. If not, nobody entered.
func (g *gate) enter(ctx context.Context, jobs int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.closed {
		g.changed.Wait()
	}
	if ctx.Err() != nil {
		return false
	}
	g.inside += jobs
	return true
}

// join adds jobs for a caller that has entered, or that has shut the gate.
func (g *gate) join(jobs int) { g.leave(-jobs) }

func (g *gate) leave(jobs int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.inside -= jobs; g.inside == 0 {
		g.changed.Broadcast()
	}
}

func (g *gate) setClosed(closed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = closed
	g.changed.Broadcast()
}

// drain waits until nobody is inside, or ctx ends.
func (g *gate) drain(ctx context.Context) {
	defer context.AfterFunc(ctx, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.changed.Broadcast()
	})()
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.inside > 0 && ctx.Err() == nil {
		g.changed.Wait()
	}
}
