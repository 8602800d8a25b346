package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/lab/worker"
	"github.com/onceward/onceward/rabbitmq"
)

// An op is one operation, whose key is its Op.
type op = worker.Credit

// traffic sends operations as a careful client does: again and again until one is confirmed or
// answered, and no more. So each that it issues is owed exactly one effect.
type traffic struct {
	rand   *rand.Rand
	issued []op
	// keys names the jobs of single operations, since a notification has only an id.
	keys sync.Map

	// broker is nil if the run has none.
	broker *rabbitmq.Broker
	queue  string
	credit *onceward.Type[op]
	// store makes one try at submitting a job.
	store func(context.Context, op) error

	published, submitted atomic.Int64
}

func (s *stage) openTraffic() {
	t := &traffic{
		rand: rand.New(rand.NewPCG(s.rand.Uint64(), 0)), queue: s.spec.Queue,
		credit: onceward.Declare[op](s.db.app, worker.JobType),
	}
	t.store = func(ctx context.Context, o op) error {
		_, err := t.credit.Submit(ctx, o.Op, o)
		return err
	}
	if s.queues != nil {
		var err error
		t.broker, err = rabbitmq.New(rabbitmq.Config{URLs: s.queues.urls, Logger: slog.New(slog.DiscardHandler)})
		s.must(err)
		s.atEnd(t.broker.Close)
	}
	s.traffic = t
}

func (t *traffic) issue() op {
	o := op{Op: fmt.Sprint("op-", len(t.issued)+1), Amount: 1 + t.rand.Int64N(10_000)}
	t.issued = append(t.issued, o)
	return o
}

func body(o op) []byte {
	data, _ := json.Marshal(o) // a string and a number always encode
	return data
}

func (t *traffic) publish(ctx context.Context, ops ...op) error {
	var events []onceward.Event
	for _, o := range ops {
		events = append(events, onceward.Event{RoutingKey: t.queue, MessageID: o.Op, ContentType: "application/json", Body: body(o)})
	}
	return persist(ctx, func(ctx context.Context) (failure error) {
		var unconfirmed []onceward.Event
		for i, err := range t.broker.Publish(ctx, events) {
			if err != nil {
				unconfirmed, failure = append(unconfirmed, events[i]), err
			}
		}
		t.published.Add(int64(len(events) - len(unconfirmed)))
		events = unconfirmed
		return failure
	})
}

func (t *traffic) submit(ctx context.Context, o op) error {
	err := persist(ctx, func(ctx context.Context) error { return t.store(ctx, o) })
	if err == nil {
		t.submitted.Add(1)
	}
	return err
}

// sent counts what has been confirmed or answered.
func (t *traffic) sent() int { return int(t.published.Load() + t.submitted.Load()) }

// batch issues this many operations, and mixes in one repeat of a recent one for every twenty.
func (t *traffic) batch(size int) []op {
	ops := make([]op, size, size+size/20)
	for i := range ops {
		ops[i] = t.issue()
	}
	for range size / 20 {
		ops = append(ops, t.repeat())
	}
	t.rand.Shuffle(len(ops), func(i, j int) { ops[i], ops[j] = ops[j], ops[i] })
	return ops
}

// repeat picks a recent operation.
func (t *traffic) repeat() op {
	const recent = 2000
	return t.issued[len(t.issued)-1-t.rand.IntN(min(recent, len(t.issued)))]
}

// send submits a fifth of the operations as jobs while it publishes the rest, or with no broker
// submits them all.
func (t *traffic) send(ctx context.Context, ops []op) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	jobs := ops
	if t.broker != nil {
		jobs = ops[:len(ops)/5]
		group.Go(func() error { return t.publish(ctx, ops[len(jobs):]...) })
	}
	for _, o := range jobs {
		group.Go(func() error { return t.submit(ctx, o) })
	}
	return group.Wait()
}

// A flow is traffic that is being sent in the background.
type flow struct {
	done chan struct{}
	err  error
}

func (s *stage) flow(send func(context.Context) error) *flow {
	ctx, cancel := context.WithCancel(s.ctx)
	f := &flow{done: make(chan struct{})}
	go func() {
		defer close(f.done)
		defer cancel()
		f.err = send(ctx)
	}()
	s.atEnd(func() error {
		cancel()
		<-f.done
		return nil
	})
	return f
}

func (f *flow) over() bool { return closed(f.done) }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// finish waits until all of a flow has been accepted.
func (s *stage) finish(f *flow) {
	s.await("the traffic is accepted", f.over)
	if _, refused := errors.AsType[refusal](f.err); refused {
		s.fail("the answer to a submission", "accepted", f.err.Error())
	}
	s.must(f.err)
}

// trickle sends a few hundred operations a second until the returned function is called.
func (s *stage) trickle() (stop func()) {
	var enough atomic.Bool
	s.log(evidence.Publish, "", "steady traffic begins")
	f := s.flow(func(ctx context.Context) (err error) {
		for ; err == nil && !enough.Load(); sleep(ctx, 50*time.Millisecond) {
			err = s.traffic.send(ctx, s.traffic.batch(20))
		}
		return err
	})
	return func() {
		enough.Store(true)
		s.finish(f)
		s.log(evidence.Publish, "", fmt.Sprintf("traffic ends: %d operations", len(s.traffic.issued)))
	}
}

// burst sends the operations as fast as they are taken, a few lots at a time.
func (s *stage) burst(ops []op) *flow {
	return s.flow(func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(3)
		for lot := range slices.Chunk(ops, 105) {
			group.Go(func() error { return s.traffic.send(ctx, lot) })
		}
		return group.Wait()
	})
}

// newOp issues an operation that a script follows step by step.
func (s *stage) newOp() op {
	o := s.traffic.issue()
	s.traffic.keys.Store(s.traffic.credit.ID("", o.Op), o.Op)
	return o
}

// publish sends a persistent message and waits for its confirmation.
func (s *stage) publish(o op) {
	s.log(evidence.Publish, o.Op, fmt.Sprint("amount ", o.Amount))
	s.must(s.traffic.publish(s.ctx, o))
}

// submit stores a job.
func (s *stage) submit(o op) {
	s.log("submit", o.Op, fmt.Sprint("amount ", o.Amount))
	s.must(s.traffic.submit(s.ctx, o))
}

// send publishes if there is a broker, and otherwise submits.
func (s *stage) send(o op) {
	if s.queues != nil {
		s.publish(o)
	} else {
		s.submit(o)
	}
}
