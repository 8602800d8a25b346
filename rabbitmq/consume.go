package rabbitmq

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/engine"
)

const (
	minBackoff = 50 * time.Millisecond
	maxBackoff = 2 * time.Second
	// stableAfter is how long a subscription must last for its end to count as a new outage.
	stableAfter = 5 * time.Second
	// setupTimeout ends an attempt on a broker that sends heartbeats but does not answer.
	setupTimeout = 30 * time.Second
	// deliveryLimit stands for no limit. The value -1 means that only from RabbitMQ 4.0; earlier
	// versions would drop a message at its first redelivery.
	deliveryLimit = 1_000_000_000
)

// Consume hands the queue's messages to sub.Deliver, and subscribes again after every failure.
// Once ctx ends it waits for those messages to be settled, acknowledges them and returns.
// It is for the App's own use.
func (b *Broker) Consume(ctx context.Context, sub engine.Subscription) {
	ctx, cancel := b.untilClosed(ctx)
	defer cancel()
	c := &consumer{
		sub:     sub,
		cluster: b.cluster,
		sizer:   newSizer(sub.Ordered),
		outage:  outage{log: b.log.With("queue", sub.Queue)},
	}
	defer c.held.awaitEmpty()
	for {
		c.held.awaitRoom(ctx.Done())
		if ctx.Err() != nil || sub.Ready(ctx) != nil {
			return
		}
		err := c.attempt(ctx)
		if ctx.Err() != nil {
			return
		}
		select {
		case <-time.After(c.outage.failed(err)):
		case <-ctx.Done():
		}
	}
}

// consumer is the part of a subscription that outlives connections.
type consumer struct {
	sub     engine.Subscription
	cluster *cluster
	held    budget
	sizer   sizer
	outage  outage
}

// attempt consumes over one connection, until that fails or ctx ends.
func (c *consumer) attempt(ctx context.Context) error {
	if err := checkNames(c.sub); err != nil {
		return err
	}
	conn, err := c.cluster.dial(ctx, "onceward consumer of "+c.sub.Queue, &c.held)
	if err != nil {
		return err
	}
	s, err := c.open(ctx, conn)
	if err == nil {
		c.outage.subscribed()
		err = s.run(ctx)
	} else {
		conn.close()
	}
	if ctx.Err() == nil {
		c.cluster.passOver(conn.node)
	}
	return err
}

func (c *consumer) open(ctx context.Context, conn *connection) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, conn.sock.drop)()

	ch, err := ensureQueue(conn.amqp, c.sub.Queue, c.sub.Ordered)
	if err != nil {
		return nil, fmt.Errorf("declare the queue: %w", err)
	}
	for _, b := range c.sub.Bindings {
		if err := ch.QueueBind(c.sub.Queue, b.RoutingKey, b.Exchange, false, nil); err != nil {
			return nil, fmt.Errorf("bind to exchange %q: %w", b.Exchange, err)
		}
	}
	return newSession(c, conn, ch)
}

func checkNames(sub engine.Subscription) error {
	if sub.Queue == "" || len(sub.Queue) > maxName {
		return fmt.Errorf("a queue's name must have 1 to %d bytes", maxName)
	}
	for _, b := range sub.Bindings {
		if max(len(b.Exchange), len(b.RoutingKey)) > maxName {
			return fmt.Errorf("a binding's exchange and routing key must have at most %d bytes", maxName)
		}
	}
	return nil
}

// ensureQueue returns a channel, having declared the queue only if it is missing: declaring an
// existing one with other arguments fails.
func ensureQueue(conn *amqp.Connection, queue string, ordered bool) (*amqp.Channel, error) {
	ch, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	_, err = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	if replyCode(err) != amqp.NotFound {
		return ch, err
	}
	if ch, err = conn.Channel(); err != nil {
		return nil, err
	}
	args := amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum, "x-delivery-limit": int32(deliveryLimit)}
	if ordered {
		args[amqp.SingleActiveConsumerArg] = true
	}
	_, err = ch.QueueDeclare(queue, true, false, false, false, args)
	return ch, err
}

// outage paces the attempts of one subscription, and logs each distinct failure once.
type outage struct {
	log     *slog.Logger
	backoff time.Duration
	seen    map[string]bool
	// unanswered is true while the log's last word is a failure.
	unanswered bool
	upSince    time.Time
}

func (o *outage) subscribed() {
	if o.unanswered {
		o.log.Info("subscribed to the queue again")
	}
	o.unanswered, o.upSince = false, time.Now()
}

// failed returns how long to wait before the next attempt.
func (o *outage) failed(err error) time.Duration {
	if o.seen == nil || !o.upSince.IsZero() && time.Since(o.upSince) >= stableAfter {
		o.seen, o.backoff = map[string]bool{}, 0
	}
	o.upSince = time.Time{}
	if text := err.Error(); !o.seen[text] {
		o.seen[text], o.unanswered = true, true
		o.log.Warn("cannot consume from the queue; retrying until it works", "error", text)
	}
	o.backoff = min(max(2*o.backoff, minBackoff), maxBackoff)
	return o.backoff/2 + rand.N(o.backoff/2)
}
