package engine

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// Role is a part of the work that a process can take on.
type Role int

// The roles. The public package documents them.
const (
	Work Role = 1 << iota
	Dispatch
)

// node is a process as the database knows it: one call of Run, with one heartbeat.
type node struct {
	e  *Engine
	id int64
	// ctx ends when shutdown begins, and hard when its grace runs out. values never ends.
	ctx, hard, values context.Context

	workers   map[string]*worker
	commits   *committer
	liveSlots chan struct{}
	gate      gate
	admission admission
	claims    claims
	health    health
	deferrals troubles
	// slowSuspect is set while a suspect runs on past its patience, and keeps other suspects waiting.
	slowSuspect atomic.Bool
	// placeLeft is sent when a limited type has left a free place to a suspect.
	placeLeft signal

	// Each relay's signal is nil if this node does not run it.
	notices, events, refusedEvents, intake signal
	suspects                               signal
	blockedLetters                         chan *letter
}

// Run works until ctx ends, then lets running jobs finish and gives back the rest.
func (e *Engine) Run(ctx context.Context, roles Role) error {
	values := context.WithoutCancel(ctx)
	hard, cutOff := context.WithCancel(values)
	defer cutOff()
	n, err := e.newNode(ctx, hard, values, roles)
	if err != nil {
		return err
	}
	defer e.node.Store(nil)
	if roles&Work != 0 {
		if err := n.introduce(); err != nil || ctx.Err() != nil {
			return err
		}
	}

	// Sources bring work in. Services see it through, so they stop last.
	var sources, services sync.WaitGroup
	serving, stopServing := context.WithCancel(values)
	defer stopServing()
	services.Go(func() { n.heartbeat(serving) })
	services.Go(func() { n.admit(serving) })
	n.startSources(&sources, roles)

	<-ctx.Done()
	grace := time.AfterFunc(e.ShutdownGrace, func() {
		cutOff()
		for _, w := range n.workers {
			w.revokeAll()
		}
	})
	defer grace.Stop()
	for _, w := range n.workers {
		w.dropQueue()
	}
	sources.Wait()
	n.gate.drain(values)
	stopServing()
	services.Wait()
	n.retire()
	return nil
}

func (e *Engine) newNode(ctx, hard, values context.Context, roles Role) (*node, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.checkDefinitions(); err != nil {
		return nil, err
	}
	if e.Broker == nil && roles&Work != 0 && len(e.inlets) > 0 {
		return nil, errors.New("consuming a queue needs a broker")
	}
	if e.Broker == nil && roles == Dispatch {
		return nil, errors.New("dispatching needs a broker")
	}
	n := &node{
		e: e, id: 1 + rand.Int64N(math.MaxInt64), ctx: ctx, hard: hard, values: values,
		workers: map[string]*worker{}, suspects: newSignal(), placeLeft: newSignal(),
		// Live handlers may read beside their transactions, so they never take every connection.
		liveSlots: make(chan struct{}, max(1, e.driver.Writers()-1)),
		admission: admission{wake: newSignal(), flying: map[ID]*job{}},
		deferrals: troubles{log: e.Logger},
		claims:    claims{open: map[int64]int{}},
		health:    health{poke: newSignal(), changed: make(chan struct{})},
	}
	n.gate.changed.L = &n.gate.mu
	n.commits = newCommitter(hard, e, n.finish)
	n.commits.process, n.commits.health = n.id, &n.health
	if roles&Work != 0 {
		n.intake = newSignal()
		for _, k := range e.runnableKinds() {
			n.workers[k.Name] = newWorker(n, k)
		}
	}
	if roles&Dispatch != 0 && e.Broker != nil {
		n.notices, n.events, n.refusedEvents = newSignal(), newSignal(), newSignal()
		n.blockedLetters = make(chan *letter, maxRelayed)
	}
	if !e.node.CompareAndSwap(nil, n) {
		return nil, errors.New("this App is running already")
	}
	return n, nil
}

func (n *node) startSources(sources *sync.WaitGroup, roles Role) {
	sources.Go(n.scout)
	if roles&Work != 0 {
		sources.Go(func() { n.repeat("running suspect jobs", n.suspects, n.suspectsLoop()) })
		sources.Go(func() { n.repeat("taking submissions from SQL", n.intake, n.takeIntake) })
		sources.Go(func() { n.housekeep("folding counts", 2, n.fold) })
		sources.Go(func() { n.housekeep("applying retention", 10, func() (bool, error) { return false, n.expire() }) })
		for _, t := range n.e.tickers {
			sources.Go(func() { n.runTicker(t) })
		}
		for _, in := range n.e.inlets {
			sources.Go(func() { n.consume(in) })
		}
	}
	for _, w := range n.workers {
		sources.Go(w.claimAll)
		if n.e.Broker != nil && !isRerouter(w.kind.Name) {
			sources.Go(w.listen)
		}
	}
	if n.notices != nil {
		sources.Go(func() { n.repeat("dispatching jobs", n.notices, n.dispatcher()) })
		sources.Go(n.removeBlocked)
		// In a backlog, a second publisher keeps the broker busy while the first is at the database.
		help := newSignal()
		sources.Go(func() { n.repeat("publishing events", n.events, n.publisher(false, help)) })
		sources.Go(func() { n.repeat("publishing events", help, n.publisher(false, nil)) })
		sources.Go(func() { n.repeat("publishing refused events", n.refusedEvents, n.publisher(true, nil)) })
	}
}

// finish is the end of every job's way through a node: after its commit, or with the reason why
// there was none. It is the only place that acknowledges a job.
func (n *node) finish(jobs []*job, err error) {
	ran := 0
	for _, j := range jobs {
		if j.finishSpan(err); j.claim != 0 {
			n.claims.drop(j.claim, 1)
		}
		if j.worker != nil {
			if j.claim != 0 {
				j.worker.forget(j)
			}
			j.worker = nil
			ran++
		}
		n.admission.land(j)
		j.finished.send()

		switch {
		case j.settler == nil:
		case err != nil && j.claim == 0:
			j.settler.Abandon()
		case err == nil && j.lostKey() && j.standing == conflicting:
			n.commits.add(j.bury(j.conflict()))
		case err == nil && j.lostKey() && j.standing == fresh:
			n.admission.add(j.reset()) // its key was removed in mid-transaction
		default:
			// A claimed job that was given up is still stored, so its notification can go too.
			j.settler.Ack()
			n.e.probe(Acknowledged, j)
		}
	}
	n.gate.leave(ran)
}

// wakeFor starts on whatever a commit in this process has made due.
func (n *node) wakeFor(t *txn) {
	if t.published {
		n.events.send()
	}
	for priority := int64(MaxPriority); priority >= MinPriority; priority-- {
		for d := range t.due {
			if w := n.workers[d.typ]; d.priority == priority && w != nil && (priority != 0 || w.sweepDelay() == 0) {
				w.sweepSoon(priority)
			}
		}
	}
	if len(t.due) > 0 {
		n.notices.send()
	}
}
