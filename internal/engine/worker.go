package engine

import (
	"sync"
	"sync/atomic"
)

// worker runs one job type's handlers, up to its concurrency, and claims its stored jobs (claim.go).
type worker struct {
	n    *node
	kind *Kind
	wake signal
	// suspected is set when a job of this type waits to run alone.
	suspected atomic.Bool
	mark      watermark

	mu      sync.Mutex
	queue   []*job
	running map[*Run]struct{}
	// spare is set while a goroutine is on its way to the queue.
	spare bool
	// held and heldBytes count the claimed jobs that are not yet committed.
	held, heldBytes int
	// hungry is set when the claimer has work to fetch and no room for it.
	hungry bool

	notices    []notice
	subscribed bool
	overdue    bool // a sweep would find a row
}

func newWorker(n *node, k *Kind) *worker {
	return &worker{n: n, kind: k, wake: newSignal(), running: map[*Run]struct{}{}}
}

// start runs jobs that have entered the gate.
func (w *worker) start(jobs ...*job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, j := range jobs {
		j.worker = w
		if j.claim != 0 {
			w.held++
			w.heldBytes += len(j.payload)
		}
	}
	w.queue = append(w.queue, jobs...)
	w.recruit()
}

// recruit keeps one goroutine in reserve while jobs wait. Quick handlers are then served by a few
// goroutines, and a handler that blocks delays no other.
func (w *worker) recruit() {
	if !w.spare && len(w.queue) > 0 && len(w.running) < w.kind.Concurrency {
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
	if len(w.queue) == 0 || len(w.running) >= w.kind.Concurrency {
		return nil
	}
	r := w.n.newRun(w.queue[0])
	w.queue[0], w.queue = nil, w.queue[1:]
	w.running[r] = struct{}{}
	w.recruit()
	return r
}

// vacate frees a run's place. If its goroutine is not coming back for more, another takes over.
func (w *worker) vacate(r *Run, returning bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.running, r)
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
	w.feed()
}

// dropQueue gives back the jobs that have not started.
func (w *worker) dropQueue() {
	w.mu.Lock()
	jobs := w.queue
	w.queue = nil
	w.mu.Unlock()
	w.n.finish(jobs, errShutdown)
}

// revokeAll ends every run at once.
func (w *worker) revokeAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for r := range w.running {
		go r.revoke(errShutdown)
	}
}
