package servetest

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/testenv"
)

// Broker is the shared broker, as a producer sees it.
type Broker struct {
	URL     string
	t       testing.TB
	channel *amqp.Channel
}

// Dial connects to the shared broker. Call it before Start, so that its queues outlast the server.
func Dial(t testing.TB) *Broker {
	t.Helper()
	b := &Broker{URL: testenv.AMQP(t), t: t}
	conn, err := amqp.Dial(b.URL)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	b.channel, err = conn.Channel()
	check(t, err)
	return b
}

// Queue declares a queue, which is deleted when the test ends.
func (b *Broker) Queue() string {
	b.t.Helper()
	name := testenv.Name(b.t)
	_, err := b.channel.QueueDeclare(name, true, false, false, false, nil)
	check(b.t, err)
	b.deleteLater(name)
	return name
}

// Subscribe is Queue for one that is bound to an exchange.
func (b *Broker) Subscribe(exchange, routingKey string) string {
	b.t.Helper()
	name := b.Queue()
	check(b.t, b.channel.QueueBind(name, routingKey, exchange, false, nil))
	return name
}

func (b *Broker) deleteLater(queue string) {
	b.t.Cleanup(func() { _, _ = b.channel.QueueDelete(queue, false, false, false) })
}

// Start starts a server on this broker. The notification queues that it declares are deleted when
// the test ends.
func (b *Broker) Start(o Options, types ...string) *Server {
	b.t.Helper()
	o.Broker = b.URL
	s := Start(b.t, o)
	b.Tidy(o.Database, types...)
	b.t.Cleanup(func() { _ = s.Stop() }) // first, or it would declare them again
	return s
}

// Tidy deletes the notification queues of a database's job types when the test ends.
func (b *Broker) Tidy(db Database, types ...string) {
	b.t.Helper()
	meta := "onceward_meta"
	if db.Postgres() {
		meta = "onceward.meta"
	}
	installation := db.Rows(b.t, "SELECT installation FROM "+meta)
	for _, typ := range types {
		b.deleteLater("onceward." + installation + "." + typ)
	}
}

// Send publishes a message.
func (b *Broker) Send(exchange, routingKey string, message amqp.Publishing) {
	b.t.Helper()
	check(b.t, b.channel.PublishWithContext(b.t.Context(), exchange, routingKey, false, false, message))
}

// Receive waits for a queue's next message.
func (b *Broker) Receive(queue string) (message amqp.Delivery) {
	b.t.Helper()
	testenv.Eventually(b.t, "a message in "+queue, func() (ok bool) {
		var err error
		message, ok, err = b.channel.Get(queue, true)
		check(b.t, err)
		return ok
	})
	return message
}
