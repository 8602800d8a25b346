package rabbitmq

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// promptly is far above what a bounded step needs, even on a busy machine.
const promptly = 20 * time.Second

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func within(t testing.TB, what string, step func()) {
	t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		step()
	}()
	select {
	case <-done:
	case <-time.After(promptly):
		t.Fatalf("%s did not return", what)
	}
}

func eachQueueType(t *testing.T, test func(t *testing.T, p *peer, queue string)) {
	eachQueueWith(t, nil, test)
}

func eachQueueWith(t *testing.T, extra amqp.Table, test func(t *testing.T, p *peer, queue string)) {
	t.Parallel()
	for _, kind := range []string{amqp.QueueTypeClassic, amqp.QueueTypeQuorum} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			p := newPeer(t, testenv.AMQP(t))
			args := amqp.Table{amqp.QueueTypeArg: kind}
			maps.Copy(args, extra)
			test(t, p, p.queue(args))
		})
	}
}

// peer is another application on the broker.
type peer struct {
	t   testing.TB
	url string
	ch  *amqp.Channel
}

func newPeer(t testing.TB, url string) *peer {
	conn, err := amqp.Dial(url)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Confirm(false))
	return &peer{t: t, url: url, ch: ch}
}

// name is for a queue or an exchange, which is deleted when the test ends.
func (p *peer) name() string {
	name := testenv.Name(p.t)
	p.t.Cleanup(func() {
		_, _ = p.ch.QueueDelete(name, false, false, false)
		_ = p.ch.ExchangeDelete(name, false, false)
	})
	return name
}

func (p *peer) queue(args amqp.Table) string {
	name := p.name()
	_, err := p.ch.QueueDeclare(name, true, false, false, false, args)
	must(p.t, err)
	return name
}

func (p *peer) exchange(name, kind string) string {
	must(p.t, p.ch.ExchangeDeclare(name, kind, true, false, false, false, nil))
	return name
}

func (p *peer) send(exchange, key string, msgs ...amqp.Publishing) {
	p.t.Helper()
	confirms := make([]*amqp.DeferredConfirmation, len(msgs))
	for i, msg := range msgs {
		var err error
		confirms[i], err = p.ch.PublishWithDeferredConfirm(exchange, key, false, false, msg)
		must(p.t, err)
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			p.t.Fatal("the broker did not confirm a message")
		}
	}
}

// fill sends count messages, whose ids count up from first.
func (p *peer) fill(queue string, first, count, size int) {
	p.t.Helper()
	msgs, body := make([]amqp.Publishing, count), make([]byte, size)
	for i := range msgs {
		msgs[i] = amqp.Publishing{MessageId: strconv.Itoa(first + i), Body: body}
	}
	p.send("", queue, msgs...)
}

func (p *peer) inspect(queue string) amqp.Queue {
	q, err := p.ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	must(p.t, err)
	return q
}

// drain waits until the queue has no consumer, and takes all that is in it.
func (p *peer) drain(queue string) (msgs []amqp.Delivery) {
	testenv.Eventually(p.t, "consumers to leave", func() bool { return p.inspect(queue).Consumers == 0 })
	for {
		d, ok, err := p.ch.Get(queue, true)
		must(p.t, err)
		if !ok {
			return msgs
		}
		msgs = append(msgs, d)
	}
}

// awaitReady waits until at least count messages are in the queue and held by no consumer.
func (p *peer) awaitReady(queue string, count int) {
	p.t.Helper()
	testenv.Eventually(p.t, "messages to be ready", func() bool { return p.inspect(queue).Messages >= count })
}

func ids(msgs []amqp.Delivery) string {
	list := make([]string, len(msgs))
	for i := range msgs {
		list[i] = msgs[i].MessageId
	}
	return strings.Join(list, " ")
}

// client is a Broker whose log can be read.
type client struct {
	*Broker
	t      testing.TB
	logMu  sync.Mutex
	logged strings.Builder
}

func newClient(t testing.TB, urls ...string) *client { return newClientWith(t, Config{URLs: urls}) }

func newClientWith(t testing.TB, cfg Config) *client {
	c := &client{t: t}
	cfg.Logger = slog.New(slog.NewTextHandler(c, nil))
	var err error
	c.Broker, err = New(cfg)
	must(t, err)
	c.patience = time.Minute // the broker is shared, and may be slow
	t.Cleanup(func() {
		must(t, c.Close())
		if log := c.logText(); t.Failed() && log != "" {
			t.Log(log)
		}
	})
	return c
}

func (c *client) Write(line []byte) (int, error) {
	c.logMu.Lock()
	defer c.logMu.Unlock()
	return c.logged.Write(line)
}

func (c *client) logText() string {
	c.logMu.Lock()
	defer c.logMu.Unlock()
	return c.logged.String()
}

// expect publishes the events and compares each result with the verdict in want, or with nil.
func (c *client) expect(events []engine.Event, want map[int]error) []error {
	c.t.Helper()
	results := c.Publish(c.t.Context(), events)
	for i := range events {
		if !errors.Is(results[i], want[i]) {
			c.t.Fatalf("event %d: got %v, want %v", i, results[i], want[i])
		}
	}
	return results
}

func eventsFor(queue string, count int) []engine.Event {
	events := make([]engine.Event, count)
	for i := range events {
		events[i] = engine.Event{RoutingKey: queue, MessageID: strconv.Itoa(i), Body: []byte("{}")}
	}
	return events
}

func wantUnknown(t testing.TB, results []error) {
	t.Helper()
	for i, err := range results {
		if err == nil || errors.Is(err, engine.ErrRefused) || errors.Is(err, engine.ErrUnroutable) {
			t.Fatalf("event %d: got %v, want an error that is no verdict", i, err)
		}
	}
}

// inbox plays the engine's part in a subscription.
type inbox struct {
	t      testing.TB
	cancel context.CancelFunc
	done   chan struct{}
	mail   chan engine.Delivery

	mu                  sync.Mutex
	unsettled           map[*parcel]bool
	attempts, ups       int
	live                bool
	bodyBytes, mostHeld int
}

type parcel struct {
	in      *inbox
	settler engine.Settler
	size    int
}

func (c *client) consume(queue string, bindings ...engine.Binding) *inbox {
	return c.subscribe(engine.Subscription{Queue: queue, Bindings: bindings})
}

func (c *client) subscribe(sub engine.Subscription) *inbox {
	ctx, cancel := context.WithCancel(context.Background())
	in := &inbox{
		t: c.t, cancel: cancel, done: make(chan struct{}),
		mail: make(chan engine.Delivery, 4*maxPrefetch), unsettled: map[*parcel]bool{},
	}
	go func() {
		defer close(in.done)
		sub.Ready, sub.Live, sub.Deliver = in.ready, in.setLive, in.deliver
		c.Consume(ctx, sub)
	}()
	c.t.Cleanup(in.stop)
	return in
}

func (in *inbox) ready(context.Context) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.attempts++
	return nil
}

func (in *inbox) setLive(up bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if up == in.live {
		in.t.Errorf("Live(%v) twice in a row", up)
	}
	if in.live = up; up {
		in.ups++
	}
}

func (in *inbox) deliver(d engine.Delivery) {
	p := &parcel{in: in, settler: d.Settler, size: len(d.Message.Body)}
	in.mu.Lock()
	in.unsettled[p] = true
	in.bodyBytes += p.size
	in.mostHeld = max(in.mostHeld, in.bodyBytes)
	in.mu.Unlock()
	d.Settler = p
	in.mail <- d
}

func (p *parcel) Ack()     { p.settle(p.settler.Ack) }
func (p *parcel) Abandon() { p.settle(p.settler.Abandon) }

func (p *parcel) settle(how func()) {
	p.in.mu.Lock()
	defer p.in.mu.Unlock()
	delete(p.in.unsettled, p)
	p.in.bodyBytes -= p.size
	how()
}

func (in *inbox) holds(cond func() bool) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return cond()
}

func (in *inbox) await(what string, cond func() bool) {
	in.t.Helper()
	testenv.Eventually(in.t, what, func() bool { return in.holds(cond) })
}

func (in *inbox) awaitUps(count int) {
	in.t.Helper()
	in.await("the subscription", func() bool { return in.ups >= count })
}

func (in *inbox) next() engine.Delivery {
	in.t.Helper()
	select {
	case d := <-in.mail:
		return d
	case <-time.After(promptly):
		in.t.Fatal("no delivery")
		return engine.Delivery{}
	}
}

// fresh takes the next delivery, which must be the first of the message with that id.
func (in *inbox) fresh(id int) engine.Settler {
	in.t.Helper()
	d := in.next()
	if d.Message.MessageID != strconv.Itoa(id) || d.Redelivered {
		in.t.Fatalf("got message %s, redelivered %v; want %d for the first time", d.Message.MessageID, d.Redelivered, id)
	}
	return d.Settler
}

// stop ends the subscription and abandons what the test has left unsettled.
func (in *inbox) stop() {
	in.t.Helper()
	in.cancel()
	within(in.t, "Consume", func() {
		for {
			in.mu.Lock()
			for p := range in.unsettled {
				delete(in.unsettled, p)
				p.settler.Abandon()
			}
			in.mu.Unlock()
			select {
			case <-in.done:
				return
			case <-time.After(time.Millisecond):
			}
		}
	})
}
