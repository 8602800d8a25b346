package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// Stepper is a node that package oncewardtest drives. It runs none of the loops that bring work in.
// Its caller takes their steps one at a time, so nothing waits for a poll or a timer. It must be the
// only node of its database.
type Stepper struct {
	n        *node
	witness  *witness
	services sync.WaitGroup
	stop     func()
	ticked   map[*ticker]time.Time
}

// NewStepper starts a node, and takes over from any that has died. Only the schedules of the job
// types in ticking tick.
func NewStepper(e *Engine, ticking []string, hooks StepHooks) (*Stepper, error) {
	// A death ends even the context that outlasts a shutdown, so no job can reach the database.
	life, die := context.WithCancel(context.Background())
	n, err := e.newNode(life, life, life, Work|Dispatch)
	if err != nil {
		die()
		return nil, err
	}
	serving, stop := context.WithCancel(context.Background())
	s := &Stepper{n: n, witness: newWitness(n, hooks, die), stop: stop, ticked: map[*ticker]time.Time{}}
	if err := errors.Join(s.placeTickers(ticking), s.settleIn()); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.services.Go(func() { n.admit(serving) })
	s.services.Go(func() { n.heartbeat(serving) })
	return s, nil
}

func (s *Stepper) placeTickers(types []string) (err error) {
	for _, typ := range types {
		tickers := filter(slices.Collect(maps.Values(s.n.e.tickers)), func(t *ticker) bool { return t.job.Type == typ })
		if tickers == nil {
			return fmt.Errorf("job type %q has no schedule", typ)
		}
		for _, t := range tickers {
			if s.ticked[t], err = s.n.placeTicker(t, s.n.e.rig.Now()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Stepper) settleIn() error {
	n := s.n
	if err := n.introduce(); err != nil {
		return err
	}
	beats, held, err := n.beat(n.ctx, "")
	if err != nil {
		return err
	}
	dead := map[int64]bool{}
	for process := range beats {
		dead[process] = true
	}
	delete(dead, n.id)
	return n.takeOver(n.ctx, dead, held)
}

// Dead reports whether the node has died at a boundary. It must then be closed.
func (s *Stepper) Dead() bool { return s.n.hard.Err() != nil }

// Close stops the node. One that is dead gives back nothing but its connection.
func (s *Stepper) Close() error {
	n := s.n
	defer n.e.node.Store(nil)
	defer s.witness.die()
	s.stop()
	s.services.Wait()
	err := s.witness.awaitHandlers(n.e.ShutdownGrace)
	if s.Dead() {
		return errors.Join(err, n.e.exec(context.Background(), LastBeat))
	}
	n.retire()
	return err
}

// receipt is a Settler that says whether the message was acknowledged.
type receipt chan bool

func (r receipt) Ack()     { r <- true }
func (r receipt) Abandon() { r <- false }

// Deliver sees a message through, and reports whether the broker may forget it.
func (s *Stepper) Deliver(m Message, redelivered bool) (acknowledged bool, err error) {
	in := s.n.e.inlets[m.Queue]
	if in == nil {
		return false, fmt.Errorf("the App does not consume queue %q: it has %q", m.Queue, sortedKeys(s.n.e.inlets, cmp.Compare))
	}
	settled := make(receipt, 1)
	s.n.deliver(in, Delivery{Message: m, Redelivered: redelivered, Settler: settled})
	if !<-settled || s.Dead() {
		return false, nil
	}
	s.witness.cross(Boundary{Point: Acknowledged, Type: m.Queue, Key: m.MessageID})
	return true, nil
}

// Task is a step that the node would take by itself.
type Task struct {
	Name string
	// At is the earliest time for Do.
	At time.Time
	// Tick marks a schedule's task, of which there is always another.
	Tick bool
	Do   func() error

	priority int64
	due      Instant
}

// Tasks does what needs no handler and no waiting, and returns the next tasks in the order to take them.
func (s *Stepper) Tasks() ([]Task, error) {
	if err := errors.Join(s.takeIntake(), s.sendEvents(), s.n.expire()); err != nil {
		return nil, err
	}
	tasks, err := s.jobs()
	for t, last := range s.ticked {
		if at := t.next(last); !at.IsZero() {
			tasks = append(tasks, Task{Name: fmt.Sprintf("schedule %q", t.Name), At: at, Tick: true, Do: func() (err error) {
				s.ticked[t], err = s.n.submitTicks(t, last)
				return err
			}})
		}
	}
	slices.SortFunc(tasks, func(a, b Task) int {
		return cmp.Or(a.At.Compare(b.At), cmp.Compare(b.priority, a.priority), cmp.Compare(a.due, b.due), cmp.Compare(a.Name, b.Name))
	})
	return tasks, err
}

func (s *Stepper) takeIntake() (err error) {
	for more := true; more && err == nil; {
		more, err = s.n.takeIntake()
	}
	return err
}

// sendEvents empties the outbox. SQL dates its events by the database's clock, so they are made due first.
func (s *Stepper) sendEvents() error {
	n := s.n
	for {
		unsent, err := n.e.Outbox(n.ctx, 0, maxPage)
		ready := filter(unsent, func(u Unsent) bool { return u.Refusals == 0 && !u.NextAt.IsZero() })
		if err != nil || ready == nil {
			return err
		}
		if err := n.e.chore(n.ctx, Write, Stmt{Op: OpUnsent, Args: []any{
			column(ready, func(u Unsent) int64 { return u.Seq }),
			column(ready, func(Unsent) Instant { return n.e.now() }),
			make([]int64, len(ready)), make([]string, len(ready)),
		}}); err != nil {
			return err
		}
		if _, err := n.publisher(false, nil)(); err != nil {
			return err
		}
	}
}

// jobs returns a task for the oldest job in each range that this node could claim from.
func (s *Stepper) jobs() (tasks []Task, err error) {
	n := s.n
	var probes peeks
	var rates []Stmt
	paced := map[string]*Instant{}
	for name, w := range n.workers {
		probes.add(name, endOfTime, 0)
		if paced[name] = new(Instant); w.kind.Rate > 0 {
			rates = append(rates, Stmt{Op: OpLockType, Args: []any{w.kind.first}, Scan: scanOne(paced[name])})
		}
	}
	if rates != nil {
		if err := n.e.chore(n.ctx, Write, rates...); err != nil {
			return nil, err
		}
	}
	paused := map[string]bool{}
	err = n.e.exec(n.ctx, Read, append([]Stmt{pausedTypes(paused)}, probes.stmts(dawn, func(p peek, due Instant) {
		if at := max(due, *paced[p.typ], n.e.now()); !paused[p.typ] {
			priority := p.priority
			if p.owner == suspect {
				priority = MaxPriority + 1 // under a limit, no other job can be claimed before it
			}
			tasks = append(tasks, Task{
				Name: fmt.Sprintf("job type %q", p.typ), At: at.Time(), Do: func() error { return s.run(p) },
				priority: priority, due: due,
			})
		}
	})...)...)
	return tasks, err
}

// run claims one job of a range, and waits for its commit.
func (s *Stepper) run(p peek) error {
	w := s.n.workers[p.typ]
	p.until = s.n.e.now()
	jobs, err := w.claimDue(p, dawn, 1, maxHeldBytes)
	if len(jobs) == 0 {
		return cmp.Or(err, errors.New("a job is due and cannot be claimed: is something else working on this database?"))
	}
	finished := newSignal()
	jobs[0].finished = finished
	w.launch(jobs)
	<-finished
	return nil
}
