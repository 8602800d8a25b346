package rabbitmq

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/faultnet"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/sqlite"
)

func eachOrderedQueue(t *testing.T, test func(t *testing.T, p *peer, queue string)) {
	eachQueueWith(t, amqp.Table{amqp.SingleActiveConsumerArg: true}, test)
}

func (c *client) consumeInOrder(queue string) *inbox {
	in := c.subscribe(engine.Subscription{Queue: queue, Ordered: true})
	in.awaitUps(1)
	return in
}

func TestAMissingOrderedQueueGetsASingleActiveConsumer(t *testing.T) {
	t.Parallel()
	p := newPeer(t, testenv.AMQP(t))
	queue := p.name()
	newClient(t, p.url).consumeInOrder(queue)
	// The broker refuses a declaration whose arguments differ.
	_, err := p.ch.QueueDeclare(queue, true, false, false, false, amqp.Table{
		amqp.QueueTypeArg: amqp.QueueTypeQuorum, "x-delivery-limit": int32(deliveryLimit), amqp.SingleActiveConsumerArg: true,
	})
	must(t, err)
}

func TestTheTurnPassesOnlyWithEveryUnacknowledgedMessage(t *testing.T) {
	eachOrderedQueue(t, func(t *testing.T, p *peer, queue string) {
		const acked, total = 100, orderedPrefetch + 300
		first := newClient(t, p.url).consumeInOrder(queue)
		second := newClient(t, p.url).consumeInOrder(queue)
		p.fill(queue, 0, total, 10)
		held := make([]engine.Settler, orderedPrefetch)
		for i := range held {
			held[i] = first.fresh(i)
		}
		first.cancel()
		first.await("the stop to begin", func() bool { return !first.live })
		for _, settler := range held[:acked] {
			settler.Ack()
		}
		testenv.Eventually(t, "more to be sent", func() bool { return p.inspect(queue).Messages <= total-orderedPrefetch-acked })
		first.stop()
		for want := acked; want < total; want++ {
			d := second.next()
			if d.Message.MessageID != strconv.Itoa(want) {
				t.Fatalf("the second consumer got message %s, want %d", d.Message.MessageID, want)
			}
			d.Settler.Ack()
		}
	})
}

// rival is an App that consumes a queue in order, through a proxy of its own.
type rival struct {
	app   *onceward.App
	store *sqlite.Store
	proxy *faultnet.Proxy
	stop  func()
}

func newRival(t *testing.T, url, file, queue string, delivered func(*rival)) *rival {
	r := &rival{}
	var err error
	r.proxy, err = faultnet.Start(url)
	must(t, err)
	t.Cleanup(r.proxy.Close)
	r.store, err = sqlite.Open(file)
	must(t, err)
	t.Cleanup(func() { must(t, r.store.Close()) })
	rig := engine.Rig{Probe: func(at engine.Point, jobs []engine.Sighting) {
		if at == engine.Delivered && jobs[0].Key != "" {
			delivered(r)
		}
	}}
	r.app, err = onceward.New(engine.WithRig(t.Context(), rig), r.store, onceward.Config{
		Broker: oneQueue{newClient(t, r.proxy.URL()), queue}, Logger: slog.New(slog.DiscardHandler),
		Setup: []string{"CREATE TABLE IF NOT EXISTS applied (seq INTEGER PRIMARY KEY, line TEXT, n INTEGER)"},
	})
	must(t, err)
	onceward.Handle(r.app, "step", func(_ context.Context, j *onceward.Job[int]) error {
		j.Queue("INSERT INTO applied (line, n) VALUES ($1, $2)", j.Message.Headers["line"], j.Payload)
		return nil
	}).Consume(onceward.Source{Queue: queue, OrderKey: "header:line"})
	return r
}

// oneQueue keeps an App from declaring queues for its notifications.
type oneQueue struct {
	engine.Broker
	queue string
}

func (b oneQueue) Consume(ctx context.Context, sub engine.Subscription) {
	if sub.Queue == b.queue {
		b.Broker.Consume(ctx, sub)
	}
}

func (r *rival) start(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := r.app.Run(ctx, onceward.Work); err != nil {
			t.Error(err)
		}
	})
	r.stop = func() { cancel(); running.Wait() }
	t.Cleanup(r.stop)
}

func (r *rival) applied(t *testing.T, line string) (all []int) {
	rows, err := r.store.Reader().QueryContext(t.Context(), "SELECT n FROM applied WHERE line = $1 ORDER BY seq", line)
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		var n int
		must(t, rows.Scan(&n))
		all = append(all, n)
	}
	must(t, rows.Err())
	return all
}

func TestJobsKeepQueueOrderThroughStopsAndCuts(t *testing.T) {
	eachOrderedQueue(t, func(t *testing.T, p *peer, queue string) {
		const lines, total, upsets, upsetEvery = 30, 900, 6, 130
		var deliveries atomic.Int64
		active := make(chan *rival, upsets)
		delivered := func(r *rival) {
			if n := deliveries.Add(1); n%upsetEvery == 0 && n <= upsets*upsetEvery {
				active <- r
			}
		}
		file := filepath.Join(t.TempDir(), "app.db")
		observer := newRival(t, p.url, file, queue, delivered)
		observer.start(t)
		newRival(t, p.url, file, queue, delivered).start(t)

		want := map[string][]int{}
		for round := range upsets {
			var msgs []amqp.Publishing
			for n := round * total / upsets; n < (round+1)*total/upsets; n++ {
				line := fmt.Sprint("line-", n%lines)
				want[line] = append(want[line], n)
				msgs = append(msgs, amqp.Publishing{MessageId: strconv.Itoa(n), Headers: amqp.Table{"line": line}, Body: []byte(strconv.Itoa(n))})
			}
			var upset atomic.Bool
			go func() {
				defer upset.Store(true)
				select {
				case r := <-active:
					if round%2 == 0 {
						r.proxy.Cut()
					} else {
						r.stop()
						r.start(t)
					}
				case <-t.Context().Done():
				}
			}()
			p.send("", queue, msgs...)
			testenv.Eventually(t, "the upset", upset.Load) // a stop waits for commits, which can be slow
		}
		for line, want := range want {
			testenv.Eventually(t, "every job", func() bool { return len(observer.applied(t, line)) >= len(want) })
			if got := observer.applied(t, line); !slices.Equal(got, want) {
				t.Errorf("%s: applied %v, want %v", line, got, want)
			}
		}
		t.Logf("%d messages were delivered %d times", total, deliveries.Load())
	})
}
