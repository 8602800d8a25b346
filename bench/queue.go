package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var quorum = amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum}

// openQueue gives the trial a broker and an empty quorum queue.
func (t *trial) openQueue() (err error) {
	if t.channel, err = t.bench.broker.Channel(); err != nil {
		return err
	}
	t.Broker, t.Queue = t.bench.brokerURL, freshName()
	t.later(t.deleteQueues)
	if _, err := t.channel.QueueDeclare(t.Queue, true, false, false, false, quorum); err != nil {
		return err
	}
	return t.channel.Confirm(false)
}

func (t *trial) deleteQueues() error {
	_ = t.channel.Close() // an error may have closed it already
	channel, err := t.bench.broker.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	_, err = channel.QueueDelete(t.Queue, false, false, false)
	// Only Onceward has this table, and a queue of notifications.
	var installation string
	if t.db.QueryRow(t.dialect(`SELECT installation FROM onceward.meta`)).Scan(&installation) == nil {
		_, other := channel.QueueDelete("onceward."+installation+"."+jobType, false, false, false)
		err = errors.Join(err, other)
	}
	return err
}

func (t *trial) publish(c credit) (*amqp.DeferredConfirmation, error) {
	message := amqp.Publishing{MessageId: c.Key, ContentType: "application/json", DeliveryMode: amqp.Persistent, Body: c.body()}
	if t.Tenants > 0 {
		message.Headers = amqp.Table{"tenant": t.tenant(c)}
	}
	return t.channel.PublishWithDeferredConfirm("", t.Queue, false, false, message)
}

// fillQueue opens the queue, and returns how many messages it then holds.
func (t *trial) fillQueue(ctx context.Context) (int, error) {
	if err := t.openQueue(); err != nil {
		return 0, err
	}
	// The window bounds the broker's memory, and never empties while there is more to send.
	window := max(16, min(4096, (32<<20)/len(t.credits[0].body())))
	var unconfirmed []*amqp.DeferredConfirmation
	messages := t.deliveries(t.credits)
	for _, c := range messages {
		confirmation, err := t.publish(c)
		if err != nil {
			return 0, err
		}
		if unconfirmed = append(unconfirmed, confirmation); len(unconfirmed) > window {
			if err := awaitConfirms(ctx, unconfirmed[:1]); err != nil {
				return 0, err
			}
			unconfirmed = unconfirmed[1:]
		}
	}
	return len(messages), awaitConfirms(ctx, unconfirmed)
}

func awaitConfirms(ctx context.Context, confirmations []*amqp.DeferredConfirmation) error {
	for _, confirmation := range confirmations {
		if taken, err := confirmation.WaitContext(ctx); err != nil {
			return err
		} else if !taken {
			return errors.New("the broker refused a message")
		}
	}
	return nil
}

// awaitQueue polls the queue until done is satisfied.
func (t *trial) awaitQueue(ctx context.Context, done func(amqp.Queue) bool) (amqp.Queue, error) {
	for {
		q, err := t.channel.QueueDeclarePassive(t.Queue, true, false, false, false, nil)
		if err != nil || done(q) {
			return q, err
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return q, fmt.Errorf("the queue has %d messages and %d consumers: %w", q.Messages, q.Consumers, err)
		}
	}
}

func (t *trial) awaitConsumer(ctx context.Context) error {
	_, err := t.awaitQueue(ctx, func(q amqp.Queue) bool { return q.Consumers > 0 })
	return err
}

// checkQueueEmpty follows stop, when anything unacknowledged has gone back to the queue.
func (t *trial) checkQueueEmpty(ctx context.Context) error {
	q, err := t.awaitQueue(ctx, func(q amqp.Queue) bool { return q.Consumers == 0 })
	if err == nil && q.Messages > 0 {
		err = fmt.Errorf("%d messages were not acknowledged", q.Messages)
	}
	return err
}

// drain takes n messages as fast as the broker gives them, acknowledging many at once.
func drain(ctx context.Context, channel *amqp.Channel, queue string, prefetch, n int, each func(amqp.Delivery)) error {
	if err := channel.Qos(prefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := channel.Consume(queue, "drain", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for taken := 1; taken <= n; taken++ {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case d, open := <-deliveries:
			if !open {
				return amqp.ErrClosed
			}
			if each(d); taken%max(1, prefetch/8) == 0 || taken == n {
				if err := d.Ack(true); err != nil {
					return err
				}
			}
		}
	}
	return channel.Cancel("drain", false)
}
