package engine

import "time"

const (
	maxClaim = 512
	// A worker holds few jobs that it cannot start, so that other processes can, and a bounded number
	// that wait for their commit.
	claimAhead   = 16
	commitAhead  = 2048
	maxHeldBytes = 32 << 20
	// noticeDelay is how long a due job is left for its notification to bring.
	noticeDelay = 3 * time.Second
)

// level is what a worker knows of the due jobs of one priority.
type level struct {
	// due is set if a sweep may find one. The worker's lock guards it.
	due bool
	// The rest belongs to the claimer.
	mark  watermark
	swept Instant
}

func (w *worker) level(priority int64) *level { return &w.levels[priority-MinPriority] }

// claimAll is the worker's loop.
func (w *worker) claimAll() {
	w.n.repeat("claiming "+w.kind.Name+" jobs", w.wake, func() (bool, error) {
		if !w.n.gate.enter(w.n.ctx, 1) {
			return false, nil
		}
		defer w.n.gate.leave(1)
		return w.claimNext()
	})
	w.dropNotices()
}

// claimNext claims one batch of the most urgent jobs. Only ordinary ones have notifications.
func (w *worker) claimNext() (more bool, err error) {
	for priority := int64(MaxPriority); priority >= MinPriority; priority-- {
		limit, budget, due, noticed := w.prospect(priority)
		// While notifications keep coming, a sweep each second is enough that no job is stranded.
		if noticed && (!due || w.n.e.now().sub(w.level(0).swept) < time.Second) {
			return limit > 0, w.claimNoticed(limit, budget)
		}
		if !due {
			continue
		}
		if limit == 0 {
			return false, nil
		}
		// An ordinary job whose notification is still on its way goes before a lesser one.
		if priority < 0 && w.sweepDelay() > 0 {
			if found, err := w.sweep(0, 0, limit, budget); found || err != nil {
				return true, err
			}
		}
		delay := time.Duration(0)
		if priority == 0 {
			delay = w.sweepDelay()
		}
		// In a backlog every job is overdue. Only those that the notifications have passed by are lost.
		if delay > 0 && w.n.e.now().sub(w.heard) < time.Second {
			delay += max(w.n.e.now().sub(w.frontier), 0)
		}
		if found, err := w.sweep(priority, delay, limit, budget); found || err != nil || noticed {
			return true, err
		}
		if w.throttled.Load() {
			// Lesser jobs must not take the next place. A finished job or the scout wakes the loop.
			w.setDue(priority, true)
			return false, nil
		}
	}
	return false, nil
}

func (w *worker) prospect(priority int64) (limit, budget int, due, noticed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	due, noticed = w.level(priority).due, priority == 0 && len(w.notices) > 0
	if noticed {
		w.frontier, w.heard = w.notices[0].Due, w.n.e.now()
	}
	if due || noticed {
		limit, budget = w.room(priority)
		w.hungry, w.wanted = limit == 0, priority
	}
	return limit, budget, due, noticed
}

// room is how many more jobs and bytes the worker can take. Lesser jobs that wait to start do not keep
// out more urgent ones. The caller holds w.mu.
func (w *worker) room(priority int64) (jobs, bytes int) {
	ahead, queued := claimAhead, len(w.queue)
	for queued > 0 && w.queue[queued-1].priority < priority {
		queued--
	}
	if w.kind.limited() || w.kind.RetryFor > 0 {
		ahead = 0 // a claim counts as a start
	}
	jobs = min(maxClaim, w.kind.Concurrency+ahead-len(w.running)-queued, w.kind.Concurrency+commitAhead-w.held)
	if bytes = maxHeldBytes - w.heldBytes; bytes <= 0 || jobs <= ahead/2 {
		return 0, 0
	}
	return jobs, bytes
}

// feed wakes a claimer that was waiting for room. The caller holds w.mu.
func (w *worker) feed() {
	if w.hungry {
		if jobs, _ := w.room(w.wanted); jobs > 0 {
			w.hungry = false
			w.wake.send()
		}
	}
}

// sweepDelay is how long a sweep leaves an ordinary job alone.
func (w *worker) sweepDelay() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.subscribed && !w.kind.limited() {
		return noticeDelay
	}
	return 0
}

func (w *worker) sweepSoon(priority int64) {
	w.setDue(priority, true)
	w.wake.send()
}

func (w *worker) setDue(priority int64, due bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.level(priority).due = due
}

// sweep claims the oldest jobs of a priority that have been due for at least delay.
func (w *worker) sweep(priority int64, delay time.Duration, limit, budget int) (found bool, err error) {
	l, at := w.level(priority), w.n.e.now()
	l.swept = at
	w.setDue(priority, false)
	jobs, err := w.claimDue(peek{owner: unclaimed, priority: priority, until: at.add(-delay)}, l.mark.from(at), limit, budget)
	if err != nil || jobs != nil {
		w.setDue(priority, true)
	}
	if jobs != nil {
		l.mark.advance(jobs[len(jobs)-1].arrived, at)
	}
	w.launch(jobs)
	return jobs != nil, err
}
