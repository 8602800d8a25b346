package amqpproxy

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/testenv"
)

// A rig is a queue with messages in it, and a proxy whose events are kept.
type rig struct {
	*testing.T
	proxy  *Proxy
	queue  string
	direct *amqp.Channel

	mu     sync.Mutex
	events []Event
}

var longBody = bytes.Repeat([]byte{frameEnd}, 300_000)

func newRig(t *testing.T, onAck Action, messages ...string) *rig {
	t.Parallel()
	r := &rig{T: t, queue: testenv.Name(t)}
	var err error
	r.proxy, err = Start(testenv.AMQP(t), func(e Event) Action {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, e)
		return onAck
	})
	r.ok(err)
	t.Cleanup(r.proxy.Close)
	r.direct = r.channel(r.dial(testenv.AMQP(t), 0))
	_, err = r.direct.QueueDeclare(r.queue, true, false, false, false, nil)
	r.ok(err)
	t.Cleanup(func() { _, _ = r.direct.QueueDelete(r.queue, false, false, false) })
	for _, id := range messages {
		r.ok(r.direct.Publish("", r.queue, false, false, amqp.Publishing{
			ContentType: "a", ContentEncoding: "b", Headers: amqp.Table{"c": "d"}, DeliveryMode: 2, Priority: 1,
			CorrelationId: "e", ReplyTo: "f", Expiration: "600000", MessageId: id, Type: "g", Body: longBody,
		}))
	}
	r.awaitReady(len(messages))
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) dial(url string, heartbeat time.Duration) *amqp.Connection {
	conn, err := amqp.DialConfig(url, amqp.Config{Heartbeat: heartbeat})
	r.ok(err)
	r.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r *rig) channel(conn *amqp.Connection) *amqp.Channel {
	ch, err := conn.Channel()
	r.ok(err)
	return ch
}

func (r *rig) get(ch *amqp.Channel, autoAck bool) amqp.Delivery {
	d, found, err := ch.Get(r.queue, autoAck)
	if r.ok(err); !found || !bytes.Equal(d.Body, longBody) {
		r.Fatalf("found: %v, with %d bytes", found, len(d.Body))
	}
	return d
}

func (r *rig) awaitReady(n int) {
	testenv.Eventually(r, "the queue's length", func() bool {
		state, err := r.direct.QueueDeclarePassive(r.queue, true, false, false, false, nil)
		r.ok(err)
		return state.Messages == n
	})
}

func (r *rig) seen() []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

func (r *rig) expect(kind Kind, want ...string) {
	r.Helper()
	testenv.Eventually(r, "events", func() bool { return len(ids(r.seen(), kind)) >= len(want) })
	if got := ids(r.seen(), kind); !slices.Equal(got, want) {
		r.Fatalf("events of kind %d: %v, want %v", kind, got, want)
	}
}

func TestSettlingAcrossChannelsAndConnections(t *testing.T) {
	r := newRig(t, Pass, "a", "b", "c", "d", "e", "f")
	if !strings.Contains(r.proxy.URL(), "@127.0.0.1:") {
		t.Fatal("the proxy is not on loopback")
	}
	conn := r.dial(r.proxy.URL(), 0)
	one, two, three := r.channel(conn), r.channel(conn), r.channel(r.dial(r.proxy.URL(), 0))
	_, b, c, _, e := r.get(one, false), r.get(two, false), r.get(one, false), r.get(three, true), r.get(three, false)
	r.get(two, false)
	r.ok(c.Ack(true))
	r.expect(Acknowledged, "a", "c")
	r.ok(b.Reject(false))
	r.expect(Rejected, "b")
	r.ok(e.Nack(true, true))
	r.expect(Requeued, "e")
	r.ok(two.Close())
	r.expect(Abandoned, "f")
	r.awaitReady(2)
}

func TestAcknowledgingUpToAnUnknownTagSettlesNothing(t *testing.T) {
	r := newRig(t, Pass, "a", "b")
	ch := r.channel(r.dial(r.proxy.URL(), 0))
	_, b := r.get(ch, false), r.get(ch, false)
	r.ok(b.Ack(false))
	r.ok(b.Ack(true))
	r.awaitReady(1) // the broker has closed the channel, and taken "a" back
	r.expect(Acknowledged, "b")
	r.expect(Abandoned, "a")
}

func TestAutoAckSubscription(t *testing.T) {
	r := newRig(t, Pass, "a")
	ch := r.channel(r.dial(r.proxy.URL(), 0))
	deliveries, err := ch.Consume(r.queue, "tag", true, false, false, false, nil)
	r.ok(err)
	<-deliveries
	r.ok(ch.Cancel("tag", false))
	r.ok(ch.Close())
	var kinds []Kind
	for _, e := range r.seen() {
		kinds = append(kinds, e.Kind)
	}
	if !slices.Equal(kinds, []Kind{Needed, Subscribed, Delivered}) || r.seen()[2].Deliveries[0] != (Delivery{r.queue, "a", false, true}) {
		t.Fatalf("events: %+v", r.seen())
	}
}

func TestWithheldAcknowledgementBringsTheMessageBack(t *testing.T) {
	for name, action := range map[string]Action{"sever": Sever, "close channel": CloseChannel} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, action, "a", "b")
			conn := r.dial(r.proxy.URL(), 0)
			ch := r.channel(conn)
			a, _ := r.get(ch, false), r.get(ch, false)
			r.ok(a.Ack(false))
			r.expect(Abandoned, "a", "b")
			r.awaitReady(2)
			testenv.Eventually(t, "the channel to close", ch.IsClosed)
			if action == Sever {
				conn = r.dial(r.proxy.URL(), 0)
			}
			r.get(r.channel(conn), false)
			if events := r.seen(); !events[len(events)-1].Deliveries[0].Redelivered {
				t.Fatal("not marked as redelivered")
			}
		})
	}
}

func TestHeartbeatsKeepAnIdleConnection(t *testing.T) {
	r := newRig(t, Pass, "a")
	ch := r.channel(r.dial(r.proxy.URL(), 2*time.Second))
	time.Sleep(7 * time.Second) // either side gives up after three silent intervals at most
	r.get(ch, true)
}

func TestBadURLIsNotQuoted(t *testing.T) {
	if _, err := Start("amqp://user:hidden@%zz/", nil); err == nil || strings.Contains(err.Error(), "hidden") {
		t.Fatal(err)
	}
}
