package engine

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// worker runs one job type's handlers, up to its concurrency, and claims its stored jobs (claim.go).
type worker struct {
	n    *node
	kind *Kind
	wake signal
	// handovers reaches the runs that are waiting for a live transaction.
	handovers chan *handover
	// suspected is set when a job of this type waits to run alone.
	suspected atomic.Bool
	// throttled is set if the latest claim met one of the type's limits.
	throttled atomic.Bool
	// pacer is set while a timer waits to wake the claimer for the rate's next start.
	pacer atomic.Bool
	// frontier is the due time that notifications had reached when they were last heard. The claimer owns both.
	frontier, heard Instant
	// peeked is the claimer's too, for its look at ordinary jobs.
	peeked watermark

	mu sync.Mutex
	// Claimed jobs and messages wait apart and take turns, so that a flood of one cannot starve the other.
	queue, messages []*job
	messageNext     bool
	running         map[*Run]struct{}
	// spare is set while a goroutine is on its way to the queue.
	spare bool
	// held and heldBytes count the claimed jobs that are not yet committed.
	held, heldBytes int
	// hungry is set when the claimer has work to fetch and no room for it.
	hungry bool
	wanted int64 // the priority of that work
	// briefRuns counts the latest runs that were brief, back to when the claimer was last idle.
	briefRuns int
	idle      bool
	// started counts the runs since the scout's last look.
	started int
	// returned is set when a job has been given back, to a place that the claimer's marks have passed.
	returned bool

	notices            []notice
	subscribed, cutOff bool
	rejoined           time.Time // when a lost subscription last came back
	levels             [MaxPriority - MinPriority + 1]level
}

func newWorker(n *node, k *Kind) *worker {
	return &worker{n: n, kind: k, wake: newSignal(), handovers: make(chan *handover), running: map[*Run]struct{}{}}
}

// start runs jobs that have entered the gate. They have one urgency.
func (w *worker) start(jobs ...*job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	urgent := len(jobs) > 0 && len(w.queue) > 0 && jobs[0].urgency() > w.queue[len(w.queue)-1].urgency()
	for _, j := range jobs {
		if j.worker = w; j.claim == 0 {
			w.messages = append(w.messages, j)
			continue
		}
		w.queue = append(w.queue, j)
		w.held++
		w.heldBytes += len(j.payload)
	}
	if urgent {
		slices.SortStableFunc(w.queue, func(a, b *job) int { return cmp.Compare(b.urgency(), a.urgency()) })
	}
	w.recruit()
}

// recruit keeps one goroutine in reserve while jobs wait. Quick handlers are then served by a few
// goroutines, and a handler that blocks delays no other.
func (w *worker) recruit() {
	if !w.spare && len(w.queue)+len(w.messages) > 0 && len(w.running) < w.kind.Concurrency {
		w.spare = true
		go func() {
			for r := w.next(true); r != nil && r.call(); {
				r = w.next(false)
			}
		}()
	}
}

// next takes a job from the queue, if there is one and room to run it.
func (w *worker) next(wasSpare bool) *Run {
	w.mu.Lock()
	w.spare = w.spare && !wasSpare
	if w.n.ctx.Err() != nil {
		w.mu.Unlock()
		w.dropQueue()
		return nil
	}
	defer w.mu.Unlock()
	if len(w.queue)+len(w.messages) == 0 || len(w.running) >= w.kind.Concurrency {
		return nil
	}
	from := &w.queue
	w.messageNext = !w.messageNext
	if len(w.queue) == 0 || len(w.messages) > 0 && (w.queue[0].urgency() < 0 || w.queue[0].urgency() == 0 && w.messageNext) {
		from = &w.messages
	}
	r := w.n.newRun((*from)[0])
	(*from)[0], *from = nil, (*from)[1:]
	w.running[r] = struct{}{}
	w.started++
	w.recruit()
	return r
}

// vacate frees a run's place. If its goroutine is not coming back for more, another takes over.
func (w *worker) vacate(r *Run, returning bool) {
	took := time.Since(r.clock.started())
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.running, r)
	if w.briefRuns = min(w.briefRuns+1, maxClaim); took >= briefRun {
		w.briefRuns = 0
	}
	if !returning {
		w.recruit()
	}
	w.feed()
}

// forget frees what a finished job held.
func (w *worker) forget(j *job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held--
	w.heldBytes -= len(j.payload)
	if j.next.keepsTurn {
		w.returned = true
		w.wake.send()
	}
	if w.feed(); w.kind.MaxRunning > 0 {
		for _, name := range w.kind.names { // they share the limit
			w.n.workers[name].wake.send()
		}
	}
}

// dropQueue gives back the jobs that have not started.
func (w *worker) dropQueue() { w.n.finish(w.takeQueue(), errShutdown) }

func (w *worker) takeQueue() []*job {
	w.mu.Lock()
	defer w.mu.Unlock()
	jobs := append(w.queue, w.messages...) //nolint:gocritic // both are given up
	w.queue, w.messages = nil, nil
	return jobs
}

// takeSurplus removes the claimed jobs that would wait long at the pace since the last call.
// Suspects stay, since they would be claimed again at once, with the gate shut.
func (w *worker) takeSurplus() (jobs []*job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	keep := w.kind.Concurrency - len(w.running) + max(claimAhead, w.started)
	for keep < len(w.queue) && w.queue[keep].urgency() == suspectsUrgency {
		keep++
	}
	if len(w.queue) > keep {
		jobs, w.queue, w.briefRuns = w.queue[keep:], w.queue[:keep:keep], 0
	}
	w.started = 0
	return jobs
}

// giveBack returns jobs that have not started to the database.
func (w *worker) giveBack(jobs []*job) {
	for _, j := range jobs {
		j.next = j.unstarted()
	}
	w.n.commits.add(jobs...)
}

// revokeAll ends every run at once.
func (w *worker) revokeAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for r := range w.running {
		go r.revoke(errShutdown)
	}
}
