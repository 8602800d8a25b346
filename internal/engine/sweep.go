package engine

import "time"

const (
	maxClaim = 512
	// A worker holds few jobs that it cannot start, so that other processes can, and a bounded number
	// that wait for their commit.
	claimAhead   = 16
	commitAhead  = 2048
	maxHeldBytes = 32 << 20
	// Runs shorter than briefRun use up a claim before the next has arrived. While a backlog has only
	// those, the worker holds up to one more round of them.
	briefRun = 10 * time.Millisecond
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
	p, at := w.prospect(), w.n.e.now()
	switch {
	case p.limit == 0:
		return false, nil
	// While notifications keep coming, a sweep each second is enough that no job is stranded.
	case p.noticed && (!p.due || at.sub(w.level(0).swept) < time.Second):
		return true, w.claimNoticed(p.limit, p.budget)
	case p.priority < 0:
		if ordinary, err := w.ordinaryDue(at); err != nil {
			return false, err
		} else if ordinary {
			return w.sweepOrdinary(p)
		}
	}
	delay := time.Duration(0)
	if p.priority == 0 {
		delay = w.sweepDelay()
	}
	// In a backlog every job is overdue. Only those that the notifications have passed by are lost.
	if delay > 0 && at.sub(w.heard) < time.Second {
		delay += max(at.sub(w.frontier), 0)
	}
	found, err := w.sweep(p.priority, delay, p.limit, p.budget)
	if !found && w.throttled.Load() {
		// Lesser jobs must not take the next place. A finished job or the scout wakes the loop.
		w.setDue(p.priority, true)
		return false, err
	}
	return true, err
}

// prospect is the most urgent work that a worker knows of, and its room for that.
type prospect struct {
	priority      int64
	due, noticed  bool
	limit, budget int
}

func (w *worker) prospect() prospect {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.returned {
		w.returned, w.peeked = false, watermark{}
		for i := range w.levels {
			w.levels[i] = level{due: true}
		}
	}
	for priority := int64(MaxPriority); priority >= MinPriority; priority-- {
		p := prospect{priority: priority, due: w.level(priority).due, noticed: priority == 0 && len(w.notices) > 0}
		if p.noticed {
			w.frontier, w.heard = w.notices[0].Due, w.n.e.now()
		}
		if p.due || p.noticed {
			if w.idle {
				w.idle, w.briefRuns = false, 0
			}
			p.limit, p.budget = w.room(priority)
			w.hungry, w.wanted = p.limit == 0, priority
			return p
		}
	}
	w.idle = true
	return prospect{}
}

// ordinaryDue reports whether a job of priority 0 is there to claim. It goes before a lesser one even if
// its notification is on its way, or a dispatcher has its row locked for a moment.
func (w *worker) ordinaryDue(at Instant) (due bool, err error) {
	ordinary, oldest, paused := peeks{{w.kind.Name, unclaimed, 0, at}}, at, map[string]bool{}
	look := ordinary.stmts(w.peeked.from(at), func(_ peek, first Instant) { due, oldest = true, first })
	if err := w.n.e.exec(w.n.hard, Read, append(look, pausedTypes(paused))...); err != nil {
		return false, err
	}
	w.peeked.advance(oldest, at)
	swept := &w.level(0).mark
	swept.low = min(swept.low, oldest) // a sweep passes over a locked row
	return due && !paused[w.kind.Name], nil
}

// sweepOrdinary claims what ordinaryDue saw, or waits a little for its lock.
func (w *worker) sweepOrdinary(p prospect) (more bool, err error) {
	if found, err := w.sweep(0, 0, p.limit, p.budget); found || err != nil || w.throttled.Load() {
		return found, err
	}
	return sleep(w.n.ctx, scoutEvery/5), nil
}

// room is how many more jobs and bytes the worker can take. Lesser jobs that wait to start do not keep
// out more urgent ones. The caller holds w.mu.
func (w *worker) room(priority int64) (jobs, bytes int) {
	ahead, queued := max(claimAhead, min(w.briefRuns, w.kind.Concurrency)), len(w.queue)
	for queued > 0 && w.queue[queued-1].urgency() < priority {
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
