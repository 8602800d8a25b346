package e2e_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/testenv"
)

var (
	classic = amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic}
	quorum  = amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum}
)

// peer is a producer and consumer that knows nothing of Onceward.
type peer struct {
	t    *testing.T
	url  string
	conn *amqp.Connection
	ch   *amqp.Channel
}

func newPeer(t *testing.T, url string) *peer {
	p := &peer{t: t, url: url}
	t.Cleanup(p.close)
	return p
}

func (p *peer) close() {
	if p.conn != nil {
		_ = p.conn.CloseDeadline(time.Now().Add(time.Second))
	}
}

// channel connects again if the broker has closed the last channel, or died.
func (p *peer) channel() *amqp.Channel {
	p.t.Helper()
	if p.ch == nil || p.ch.IsClosed() {
		p.close()
		var err error
		p.conn, err = amqp.Dial(p.url)
		must(p.t, err)
		p.ch, err = p.conn.Channel()
		must(p.t, err)
		must(p.t, p.ch.Confirm(false))
	}
	return p.ch
}

// name returns the name of a queue that does not exist yet, and is deleted when the test ends.
func (p *peer) name() string {
	name := testenv.Name(p.t)
	p.t.Cleanup(func() { p.deleteQueue(name) })
	return name
}

func (p *peer) queue(arguments amqp.Table) string {
	p.t.Helper()
	name := p.name()
	p.declare(name, arguments)
	return name
}

func (p *peer) declare(queue string, arguments amqp.Table) {
	p.t.Helper()
	_, err := p.channel().QueueDeclare(queue, true, false, false, false, arguments)
	must(p.t, err)
}

func (p *peer) deleteQueue(queue string) {
	p.t.Helper()
	_, err := p.channel().QueueDelete(queue, false, false, false)
	must(p.t, err)
}

func (p *peer) topic() string {
	p.t.Helper()
	name := testenv.Name(p.t)
	must(p.t, p.channel().ExchangeDeclare(name, amqp.ExchangeTopic, true, false, false, false, nil))
	p.t.Cleanup(func() { must(p.t, p.channel().ExchangeDelete(name, false, false)) })
	return name
}

func message(id, body string) amqp.Publishing {
	return amqp.Publishing{MessageId: id, Body: []byte(body)}
}

func withHeaders(m amqp.Publishing, headers amqp.Table) amqp.Publishing {
	m.Headers = headers
	return m
}

func (p *peer) send(queue string, messages ...amqp.Publishing) {
	p.t.Helper()
	p.publish("", queue, messages...)
}

// publish returns once the broker has confirmed every message.
func (p *peer) publish(exchange, routingKey string, messages ...amqp.Publishing) {
	p.t.Helper()
	confirms := make([]*amqp.DeferredConfirmation, len(messages))
	for i, m := range messages {
		m.DeliveryMode = amqp.Persistent
		var err error
		confirms[i], err = p.channel().PublishWithDeferredConfirm(exchange, routingKey, false, false, m)
		must(p.t, err)
	}
	for i, confirm := range confirms {
		if !confirm.Wait() {
			p.t.Fatalf("the broker did not confirm message %d", i)
		}
	}
}

// inspect counts a queue's consumers and the messages that none of them holds. A missing queue has neither.
func (p *peer) inspect(queue string) amqp.Queue {
	p.t.Helper()
	q, err := p.channel().QueueDeclarePassive(queue, true, false, false, false, nil)
	if err != nil {
		p.ch = nil
	}
	return q
}

func (p *peer) awaitConsumers(queue string, n int) {
	p.t.Helper()
	testenv.Eventually(p.t, "the consumers of "+queue, func() bool { return p.inspect(queue).Consumers == n })
}

// wantEmpty checks that everything was acknowledged. The broker shows that only once the consumers have left.
func (p *peer) wantEmpty(queue string) {
	p.t.Helper()
	p.awaitConsumers(queue, 0)
	equal(p.t, "messages left in the queue", p.inspect(queue).Messages, 0)
}

// take waits for a queue's next n messages.
func (p *peer) take(queue string, n int) (taken []amqp.Delivery) {
	p.t.Helper()
	testenv.Eventually(p.t, "messages in "+queue, func() bool {
		for len(taken) < n {
			d, ok, err := p.channel().Get(queue, true)
			if must(p.t, err); !ok {
				return false
			}
			taken = append(taken, d)
		}
		return true
	})
	return taken
}

// takeAll returns what is in a queue now. It subscribes, since take costs a round trip a message.
func (p *peer) takeAll(queue string) (taken []amqp.Delivery) {
	p.t.Helper()
	n := p.inspect(queue).Messages
	deliveries, err := p.channel().Consume(queue, queue, true, false, false, false, nil)
	must(p.t, err)
	for range n {
		taken = append(taken, <-deliveries)
	}
	must(p.t, p.channel().Cancel(queue, false))
	for d := range deliveries {
		taken = append(taken, d)
	}
	return taken
}
