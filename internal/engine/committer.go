package engine

import (
	"context"
	"slices"
	"sync"
	"time"
)

// committer gathers jobs into groups and gives each group a lane: a goroutine with a connection.
// There is no linger timer. Groups grow because jobs arrive while the lanes are busy.
type committer struct {
	ctx context.Context
	e   *Engine
	// done receives every job once: with nil after its commit, or with the reason for giving up.
	done    func([]*job, error)
	process int64
	spare   chan struct{}
	health  *health

	mu     sync.Mutex
	queues map[groupKey][]*job
	turns  []groupKey // the keys of queues, served in rotation
	lanes  map[*lane]struct{}
	timer  *time.Timer
	convoy convoy
	// starting is set while a lane has yet to take its group.
	starting bool
	// Blocked jobs wait for their locks alone, a few at a time.
	waiters  [][]*job
	waiting  int
	troubles troubles
}

// groupKey is what the jobs of a group have in common. Those that run no statements have the zero key.
type groupKey struct {
	tenant string
	kind   *Kind
	apart  bool
	// ordered jobs are joining lines, and must commit in the order in which they were added.
	ordered bool
}

type lane struct{ began time.Time }

const (
	maxGroupBytes = 4 << 20
	// maxPlainGroup is the size of a group in which no job has a statement.
	maxPlainGroup = 1024
	// A lane that has run for stalledAfter no longer keeps other jobs waiting for it.
	stalledAfter = 100 * time.Millisecond
	maxWaiting   = 4
	// Past maxWaiters, a blocked job goes back to the database and runs again later.
	maxWaiters = 8
)

func newCommitter(ctx context.Context, e *Engine, done func([]*job, error)) *committer {
	return &committer{
		ctx: ctx, e: e, done: done, troubles: troubles{log: e.Logger},
		spare: make(chan struct{}, waitingCap(e)), queues: map[groupKey][]*job{}, lanes: map[*lane]struct{}{},
	}
}

func waitingCap(e *Engine) int { return min(maxWaiting, max(1, e.driver.Writers()/4)) }

func keyOf(j *job) groupKey {
	if j.next.status != Completed {
		return groupKey{ordered: j.joins(j.next)}
	}
	return groupKey{tenant: j.tenant, kind: j.kind, apart: j.apart || j.effects.alone}
}

func (c *committer) add(jobs ...*job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, j := range jobs {
		key := c.enrol(j)
		c.queues[key] = append(c.queues[key], j)
	}
	c.dispatch()
}

// putBack returns jobs that share a key to the head of their queue.
func (c *committer) putBack(jobs []*job) {
	if len(jobs) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.prepend(jobs)
}

func (c *committer) prepend(jobs []*job) {
	key := c.enrol(jobs[0])
	c.queues[key] = slices.Concat(jobs, c.queues[key])
	c.dispatch()
}

// release hands on jobs that share a key, for good.
func (c *committer) release(jobs []*job, err error) {
	if keyOf(jobs[0]).ordered {
		for _, j := range jobs {
			if err != nil && j.ticket != nil {
				j.ticket.broken.Store(true)
			}
		}
		c.mu.Lock()
		if freed := c.convoy.arrive(jobs); freed != nil {
			c.prepend(freed)
		}
		c.mu.Unlock()
	}
	c.done(jobs, err)
}

func (c *committer) enrol(j *job) groupKey {
	key := keyOf(j)
	if len(c.queues[key]) == 0 {
		c.turns = append(c.turns, key)
	}
	return key
}

func (key groupKey) shape() (size int, wide bool) {
	switch {
	case key.kind == nil:
		return maxPlainGroup, false
	case key.apart:
		return 1, true
	}
	return key.kind.policy.shape(time.Now())
}

// dispatch opens a lane if one is called for. Two suffice for cheap jobs: one works while the other
// waits for the disk. One connection is left for claims and reads.
func (c *committer) dispatch() {
	if len(c.turns) == 0 || c.starting || len(c.lanes) >= max(1, c.e.driver.Writers()-1) {
		return
	}
	if len(c.lanes) >= 2 {
		moving := 0
		for l := range c.lanes {
			if time.Since(l.began) < stalledAfter {
				moving++
			}
		}
		if _, wide := c.turns[0].shape(); !wide && moving >= max(2, len(c.turns)) {
			c.lookAgain()
			return
		}
	}
	l := &lane{began: time.Now()}
	c.lanes[l], c.starting = struct{}{}, true
	go c.runLane(l)
}

func (c *committer) lookAgain() {
	if c.timer == nil {
		c.timer = time.AfterFunc(stalledAfter/2, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.timer = nil
			c.dispatch()
		})
	}
}

func (c *committer) runLane(l *lane) {
	c.mu.Lock()
	group := c.take()
	c.starting = false
	c.dispatch()
	c.mu.Unlock()

	c.commit(group, false)

	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.lanes, l)
	c.dispatch()
}

func (c *committer) take() []*job {
	key := c.turns[0]
	c.turns = c.turns[1:]
	queue := c.queues[key]
	size, _ := key.shape()
	n := 0
	for bytes := 0; n < min(size, len(queue)) && bytes < maxGroupBytes; n++ {
		bytes += queue[n].weight()
	}
	group := slices.Clone(queue[:n])
	clear(queue[:n])
	if n == len(queue) {
		delete(c.queues, key)
	} else {
		c.queues[key], c.turns = queue[n:], append(c.turns, key)
	}
	if key.ordered {
		return c.convoy.board(group)
	}
	return group
}

// wait lets a blocked job, or the jobs of a blocked line, try alone and with patience.
func (c *committer) wait(jobs []*job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiters = append(c.waiters, jobs)
	if c.waiting < waitingCap(c.e) {
		c.waiting++
		go c.runWaiters()
	}
}

func (c *committer) runWaiters() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.waiters) > 0 {
		jobs := c.waiters[0]
		c.waiters = c.waiters[1:]
		c.mu.Unlock()
		c.commit(jobs, true)
		c.mu.Lock()
	}
	c.waiting--
}

func (c *committer) crowded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.waiters) >= maxWaiters
}

func (c *committer) plan(jobs []*job, waiter bool) plan {
	p := plan{mode: Mode{LockWait: loneLockWait, StatementLimit: callLimit, IdleLimit: idleLimit}}
	if k := keyOf(jobs[0]).kind; k != nil {
		p = k.policy.plan(time.Now(), len(jobs), k.Timeout, c.crowded())
	}
	if waiter {
		p.mode.LockWait, p.hurried = waiterLockWait, true
	}
	p.mode.StatementLimit += p.mode.LockWait // so that a blocked statement is not taken for a slow one
	return p
}

// commit sees a group through: each job is committed, handed on, or given up.
func (c *committer) commit(jobs []*job, waiter bool) {
	for tries := int64(1); ; tries++ {
		if jobs = c.stillWanted(jobs); len(jobs) == 0 {
			return
		}
		t := &txn{e: c.e, jobs: jobs, plan: c.plan(jobs, waiter), process: c.process}
		err := c.attempt(t)
		if err == nil {
			if k := keyOf(jobs[0]).kind; k != nil {
				k.policy.learn(time.Now(), t.sample)
			}
			c.release(jobs, nil)
			return
		}
		jobs = c.recover(t, err, tries)
	}
}

// stillWanted gives up the submissions whose callers have left, or an outage would pile them up.
func (c *committer) stillWanted(jobs []*job) []*job {
	return slices.DeleteFunc(jobs, func(j *job) bool {
		err := j.objection()
		if err != nil {
			c.release([]*job{j}, err)
		}
		return err != nil
	})
}

func (c *committer) attempt(t *txn) error {
	ctx, cancel := context.WithTimeout(c.ctx, callLimit)
	conn, err := c.e.driver.Acquire(ctx, Write)
	cancel()
	if err != nil {
		return err
	}
	defer conn.Release()
	t.db = conn
	return t.commit(c.ctx)
}
