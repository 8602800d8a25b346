package engine

import (
	"context"
	"time"
)

// Suspects take turns with ordinary work, so that neither many of them nor a slow job can stop it.
const (
	// drainPatience is how long a suspect waits for the running jobs to end, and lonePatience how long
	// new jobs wait for a suspect to.
	drainPatience = time.Second
	lonePatience  = 5 * time.Second
	suspectsTurn  = time.Second
	ordinaryTurn  = 200 * time.Millisecond
)

// A suspect row's priority says how much company its job can have. Most are innocent, and the first
// step clears those without running them one by one.
const (
	few, lone int64 = 0, 1
	maxFew          = 32
)

// suspectsUrgency puts a claimed suspect before all other jobs, since the process's other suspects wait for it.
const suspectsUrgency = MaxPriority + 1

// urgency orders the claimed jobs that wait to start.
func (j *job) urgency() int64 {
	if j.finished != nil {
		return suspectsUrgency
	}
	return j.priority
}

// suspectsLoop returns the step that gives suspects a turn, and then rests.
func (n *node) suspectsLoop() func() (bool, error) {
	prompted := false
	return func() (bool, error) {
		wasted, more, err := n.runSuspects()
		sleep(n.ctx, ordinaryTurn)
		// A suspect that a limit holds back is seen again at once, and must not keep the gate shut. A free
		// place ends the rest, but not twice running: another process may be taking each of them.
		resting, cancel := context.WithTimeout(n.ctx, 10*wasted)
		defer cancel()
		early := n.placeLeft
		if prompted {
			early = nil
		}
		prompted = early.wait(resting)
		return more, err
	}
}

// runSuspects runs jobs that were in flight at repeated crashes, with nothing else in the
// process, so that in the end a crash has one possible cause. Where patience runs out, a suspect has
// ordinary jobs for company but no other suspects. Whichever of them is guilty then becomes a
// suspect itself, long before an innocent one could be failed. wasted is how long the gate was shut, if none ran.
func (n *node) runSuspects() (wasted time.Duration, more bool, err error) {
	draining, cancel := context.WithTimeout(n.ctx, drainPatience)
	defer cancel()
	shut := time.Now()
	n.gate.setClosed(true)
	defer n.gate.setClosed(false)
	n.gate.drain(draining)
	n.placeLeft.clear()
	began := time.Now()
	wasted = began.Sub(shut)
	for _, w := range n.workers {
		for err == nil && n.ctx.Err() == nil && time.Since(began) < suspectsTurn && w.suspected.Swap(false) {
			var found bool
			if found, err = w.runSuspect(); found {
				wasted = 0
			}
		}
		more = more || w.suspected.Load()
	}
	return wasted, more, err
}

func (w *worker) runSuspect() (found bool, err error) {
	jobs, err := w.claimDue(peek{owner: suspect, priority: few, until: w.n.e.now()}, dawn, min(maxFew, w.kind.Concurrency), maxHeldBytes)
	if jobs == nil && err == nil {
		jobs, err = w.claimDue(peek{owner: suspect, priority: lone, until: w.n.e.now()}, dawn, 1, 1)
	}
	if jobs == nil {
		return false, err
	}
	w.suspected.Store(true)
	finished := make(signal, len(jobs))
	for _, j := range jobs {
		j.finished = finished
	}
	w.launch(jobs)
	patience := time.NewTimer(lonePatience)
	defer patience.Stop()
	defer w.n.slowSuspect.Store(false)
	for left := cap(finished); left > 0; {
		select {
		case <-finished:
			left--
		case <-patience.C:
			w.n.slowSuspect.Store(true)
			w.n.gate.setClosed(false)
		case <-w.n.ctx.Done():
			return true, nil
		}
	}
	return true, nil
}
