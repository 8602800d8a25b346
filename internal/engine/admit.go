package engine

import (
	"context"
	"sync"
	"sync/atomic"
)

const maxAdmit = 1024

// admission holds the messages whose keys have yet to be looked up.
type admission struct {
	wake signal

	mu    sync.Mutex
	queue []*job
	// flying has the first copy of each new message until its commit. Later copies wait for it.
	flying map[ID]*job
}

func (a *admission) add(jobs ...*job) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue = append(a.queue, jobs...)
	a.wake.send()
}

// take returns a batch, and for each job whether a copy of it is in flight.
func (a *admission) take() (jobs []*job, behind []bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	n := min(len(a.queue), maxAdmit)
	jobs = append(jobs, a.queue[:n]...)
	clear(a.queue[:n])
	if a.queue = a.queue[n:]; len(a.queue) > 0 {
		a.wake.send()
	}
	return jobs, column(jobs, func(j *job) bool { return a.flying[j.id] != nil })
}

// lead reports whether j is the copy to go ahead. If its leader landed during the look-up, what
// that found is out of date.
func (a *admission) lead(j *job, wasBehind bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch leader := a.flying[j.id]; {
	case leader != nil:
		leader.followers = append(leader.followers, j)
	case wasBehind:
		a.queue = append(a.queue, j)
		a.wake.send()
	default:
		a.flying[j.id], j.leads = j, true
	}
	return a.flying[j.id] == j
}

// land lets the copies that waited for j be looked up again.
func (a *admission) land(j *job) {
	if !j.leads {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.flying, j.id)
	if j.followers != nil {
		a.queue = append(a.queue, j.followers...)
		a.wake.send()
	}
	j.leads, j.followers = false, nil
}

// reset returns a message to the state in which it arrived.
func (j *job) reset() *job {
	j.effects, j.next = effects{}, outcome{status: Pending}
	return j
}

func (n *node) consume(in *inlet) {
	n.e.Broker.Consume(n.ctx, Subscription{
		Queue: in.queue, Bindings: in.bindings, Ordered: in.ordered, Ready: n.health.await, Live: func(bool) {},
		Deliver: func(d Delivery) { n.deliver(in, d) },
	})
}

// deliver turns a message into a job for each type that wants it.
func (n *node) deliver(in *inlet, d Delivery) {
	jobs := n.e.jobsFor(in, cleanMessage(&d.Message))
	switch len(jobs) {
	case 0:
		d.Settler.Ack()
	case 1:
	default:
		d.Settler = newQuorum(d.Settler, len(jobs))
	}
	for _, j := range jobs {
		j.settler, j.redelivered, j.arrived = d.Settler, d.Redelivered, n.e.now()
		n.e.probe(Delivered, j)
		if j.key == "" {
			n.commits.add(j)
		} else {
			n.admission.add(j)
		}
	}
}

// admit looks messages up in batches, so that a duplicate's handler does not run. It is only a
// shortcut: the fence decides. Through an outage it holds them, since each requeue would count
// toward the queue's delivery limit.
func (n *node) admit(ctx context.Context) {
	trouble := troubles{log: n.e.Logger}
	for n.admission.wake.wait(ctx) {
		jobs, behind := n.admission.take()
		paused := map[string]bool{}
		n.insist("looking up messages", &trouble, func() error { return compare(n.hard, reader{n.e}, jobs, pausedTypes(paused)) })
		if !n.gate.enter(n.ctx, 1) {
			n.finish(jobs, errShutdown)
			continue
		}
		n.sort(jobs, behind, paused)
		n.gate.leave(1)
	}
}

// sort sends each message where its standing says.
func (n *node) sort(jobs []*job, behind []bool, paused map[string]bool) {
	var store []*job
	at := n.e.now()
	run := map[*worker][]*job{}
	for i, j := range jobs {
		w := n.workers[j.kind.Name]
		switch {
		case j.standing == repeated:
			j.absorbed = true
		case j.standing == conflicting:
			j.bury(j.conflict())
		case j.tooOld(at) != nil:
			j.bury(j.tooOld(at))
		case !n.admission.lead(j, behind[i]):
			continue
		case w != nil && !paused[j.typ] && !j.needsStoring():
			run[w] = append(run[w], j)
			continue
		}
		store = append(store, j)
	}
	n.commits.add(store...)
	for w, jobs := range run {
		n.gate.join(len(jobs))
		w.start(jobs...)
	}
}

// needsStoring reports whether a new message is adopted: stored first, and run as a stored job. A
// redelivered one may have killed its last process, a limit on retries needs the time of the first
// run, and only stored jobs can wait their turn.
func (j *job) needsStoring() bool {
	k := j.kind
	return j.redelivered || k.long() || k.RetryFor > 0 || k.limited() || j.orderKey != "" || j.priority != 0
}

// quorum settles one delivery once all the jobs that came of it are settled.
type quorum struct {
	Settler
	left      atomic.Int64
	abandoned atomic.Bool
}

func newQuorum(s Settler, jobs int) *quorum {
	q := &quorum{Settler: s}
	q.left.Store(int64(jobs))
	return q
}

func (q *quorum) Abandon() {
	q.abandoned.Store(true)
	q.Ack()
}

func (q *quorum) Ack() {
	switch {
	case q.left.Add(-1) > 0:
	case q.abandoned.Load():
		q.Settler.Abandon()
	default:
		q.Settler.Ack()
	}
}
