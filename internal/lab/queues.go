package lab

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/lab/worker"
)

// deliveryLimit keeps a quorum queue from dropping a message that many kills have caught in flight.
const deliveryLimit = 1_000_000_000

// queues is the lab's own view of a run's two queues. It is not safe for concurrent use.
type queues struct {
	urls              []string
	messages, notices string

	conn    *amqp.Connection
	channel *amqp.Channel
}

// openQueues declares the notification queue too, so that no dying worker can declare it after the
// clean-up.
func (s *stage) openQueues() {
	q := &queues{urls: s.spec.Brokers, messages: s.spec.Queue, notices: "onceward." + s.db.Namespace + "." + worker.JobType}
	s.queues = q
	s.atEnd(q.hangUp)
	if !s.owns.broker() {
		s.atEnd(q.remove)
	}
	s.must(errors.Join(q.declare(q.messages, s.queue, s.ordered), q.declare(q.notices, quorum, false)))
	s.site.learn(s.site.versions, "RabbitMQ", fmt.Sprint(q.conn.Properties["version"]))
}

// with calls f on a channel, and connects afresh after any failure.
func (q *queues) with(f func(*amqp.Channel) error) (err error) {
	for i := 0; q.conn == nil && i < len(q.urls); i++ {
		if q.conn, err = amqp.Dial(q.urls[i]); err == nil {
			q.channel, err = q.conn.Channel()
		} else {
			q.conn = nil
		}
	}
	if err == nil {
		err = f(q.channel)
	}
	if err != nil {
		_ = q.hangUp()
	}
	return err
}

func (q *queues) hangUp() error {
	if q.conn != nil {
		_ = q.conn.Close() // it fails only if the connection has gone already
	}
	q.conn = nil
	return nil
}

func (q *queues) ping() error {
	return errors.Join(q.with(func(*amqp.Channel) error { return nil }), q.hangUp())
}

func (q *queues) declare(name string, kind queueKind, ordered bool) error {
	arguments := amqp.Table{amqp.QueueTypeArg: string(kind)}
	if kind == quorum {
		arguments["x-delivery-limit"] = int32(deliveryLimit)
	}
	if ordered {
		arguments[amqp.SingleActiveConsumerArg] = true
	}
	return q.with(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		return err
	})
}

func (q *queues) remove() (err error) {
	for _, name := range []string{q.messages, q.notices} {
		err = errors.Join(err, q.with(func(ch *amqp.Channel) error {
			_, err := ch.QueueDelete(name, false, false, false)
			return err
		}))
	}
	return err
}

// inspect counts a queue's consumers and its ready messages. Those that a consumer holds do not show.
func (s *stage) inspect(name string) (state amqp.Queue) {
	s.retry(func(context.Context) error {
		return s.queues.with(func(ch *amqp.Channel) (err error) {
			state, err = ch.QueueDeclarePassive(name, true, false, false, false, nil)
			return err
		})
	})
	return state
}

// queued adds up both queues. With no broker it is zero.
func (s *stage) queued() (messages, consumers int) {
	if s.queues == nil {
		return 0, 0
	}
	a, b := s.inspect(s.queues.messages), s.inspect(s.queues.notices)
	return a.Messages + b.Messages, a.Consumers + b.Consumers
}
