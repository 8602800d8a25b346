package engine

import (
	"context"
	"sync"
	"time"
)

// Suspects take turns with ordinary work, so that many of them cannot stop it.
const (
	suspectsTurn = time.Second
	ordinaryTurn = 200 * time.Millisecond
)

// runSuspects runs jobs that were in flight at repeated crashes, each with nothing else in the
// process, so that the next crash has one possible cause.
func (n *node) runSuspects() (more bool, err error) {
	n.gate.shut()
	began := time.Now()
	for _, w := range n.workers {
		for err == nil && n.ctx.Err() == nil && time.Since(began) < suspectsTurn && w.suspected.Swap(false) {
			var jobs []*job
			if jobs, _, err = w.claimDue(suspect, dawn, now(), 1, 1); err != nil || jobs != nil {
				w.suspected.Store(true)
			}
			w.launch(jobs)
			n.gate.drain()
		}
		more = more || w.suspected.Load()
	}
	n.gate.reopen()
	if more {
		sleep(n.ctx, ordinaryTurn)
	}
	return more, err
}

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

// shut keeps new jobs out, and waits for those inside.
func (g *gate) shut() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.drain()
}

func (g *gate) drain() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.inside > 0 {
		g.changed.Wait()
	}
}

func (g *gate) reopen() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = false
	g.changed.Broadcast()
}
