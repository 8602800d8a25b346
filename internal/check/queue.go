package check

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A queue is the checker's own way to the consumer's queue, past the proxy.
type queue struct {
	name    string
	timeout time.Duration
	conn    *amqp.Connection

	mu      sync.Mutex
	channel *amqp.Channel
}

func dialQueue(c Config) (*queue, error) {
	if _, err := amqp.ParseURI(c.Broker); err != nil {
		return nil, errors.New("--broker must be an amqp:// or amqps:// URL")
	}
	conn, err := amqp.DialConfig(c.Broker, amqp.Config{Dial: amqp.DefaultDial(c.Timeout)})
	if err != nil {
		return nil, fmt.Errorf("connect to the broker: %w", err)
	}
	return &queue{name: c.Queue, timeout: c.Timeout, conn: conn}, nil
}

func (q *queue) close() { _ = q.conn.CloseDeadline(time.Now().Add(time.Second)) }

// use ends the connection if work outlasts ctx or the timeout, since the library's calls take no deadline.
func (q *queue) use(ctx context.Context, work func(*amqp.Channel) error) (err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ctx, cancel := context.WithTimeoutCause(ctx, q.timeout, fmt.Errorf("the broker did not answer in %s", q.timeout))
	defer cancel()
	defer context.AfterFunc(ctx, q.close)()
	if q.channel == nil || q.channel.IsClosed() {
		if q.channel, err = q.conn.Channel(); err == nil {
			err = q.channel.Confirm(false)
		}
	}
	if err == nil {
		err = work(q.channel)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// inspect returns a state with no name if the queue does not exist.
func (q *queue) inspect(ctx context.Context) (state amqp.Queue, err error) {
	err = q.use(ctx, func(ch *amqp.Channel) error {
		state, err = ch.QueueDeclarePassive(q.name, true, false, false, false, nil)
		return err
	})
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Code == amqp.NotFound {
		return amqp.Queue{}, nil
	}
	return state, err
}

func (q *queue) requireUnused(ctx context.Context) error {
	state, err := q.inspect(ctx)
	if err == nil && state.Messages+state.Consumers > 0 {
		return fmt.Errorf("queue %q is in use (messages: %d, consumers: %d) and was left as it is: name one that nothing else uses",
			q.name, state.Messages, state.Consumers)
	}
	return err
}

func (q *queue) declareIfMissing(ctx context.Context) error {
	if state, err := q.inspect(ctx); err != nil || state.Name != "" {
		return err
	}
	return q.use(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(q.name, true, false, false, false, nil)
		return err
	})
}

// publish returns when the broker has confirmed every message.
func (q *queue) publish(ctx context.Context, messages []amqp.Publishing) error {
	return q.use(ctx, func(ch *amqp.Channel) error {
		var confirmations []*amqp.DeferredConfirmation
		for _, m := range messages {
			confirmation, err := ch.PublishWithDeferredConfirm("", q.name, false, false, m)
			if err != nil {
				return err
			}
			confirmations = append(confirmations, confirmation)
		}
		for _, confirmation := range confirmations {
			if !confirmation.Wait() {
				return errors.New("the broker did not accept the message")
			}
		}
		return nil
	})
}

// maxLeftovers bounds the search for the checker's messages in a queue that somebody else has filled.
const maxLeftovers = 1000

// removeOwn consumes the messages that own recognises. Others return to the queue when q is closed.
func (q *queue) removeOwn(ctx context.Context, own func(messageID string) bool) error {
	if state, err := q.inspect(ctx); err != nil || state.Name == "" {
		return err
	}
	return q.use(ctx, func(ch *amqp.Channel) error {
		for range maxLeftovers {
			d, found, err := ch.Get(q.name, false)
			if err == nil && found && own(d.MessageId) {
				err = d.Ack(false)
			}
			if err != nil {
				return err
			}
			if !found {
				return ch.Close()
			}
		}
		return fmt.Errorf("it holds over %d messages", maxLeftovers)
	})
}
