package doctor

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"
)

// queue is what AMQP lets a client learn of a queue.
type queue struct {
	exists, durable, autoDelete bool
	arguments                   amqp.Table
}

// unusable is an argument with which the broker refuses to create a queue, and which it does not
// compare with an existing one's. A declare that carries it can therefore change nothing.
const unusable = "x-initial-cluster-size"

// difference matches the broker's account of the first thing in which a declare differs from the queue.
var difference = regexp.MustCompile(`(?s)inequivalent arg '([\w-]+)' for queue .* but current is (?:the value )?'(.*?)'(?: of type '(\w+)')?$`)

// maxDifferences is more than the arguments that RabbitMQ compares.
const maxDifferences = 24

// probe learns a queue's arguments. AMQP cannot read them, but a declare that differs from the
// queue is refused with the value of one, so it adopts each in turn until nothing differs.
func probe(conn *amqp.Connection, name string) (queue, error) {
	q := queue{durable: true, arguments: amqp.Table{unusable: "none"}}
	err := onChannel(conn, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclarePassive(name, true, false, false, false, nil)
		return err
	})
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Code == amqp.NotFound {
		return q, nil
	} else if err != nil {
		return q, err
	}
	q.exists = true
	for range maxDifferences {
		err = onChannel(conn, func(ch *amqp.Channel) error {
			_, err := ch.QueueDeclare(name, q.durable, q.autoDelete, false, false, q.arguments)
			return err
		})
		if refusal, ok := errors.AsType[*amqp.Error](err); !ok || !q.adopt(refusal.Reason) {
			break
		}
	}
	if err != nil {
		return q, fmt.Errorf("learning its arguments: %w", err)
	}
	return q, nil
}

func (q *queue) adopt(reason string) bool {
	match := difference.FindStringSubmatch(reason)
	if match == nil {
		return false
	}
	name, text, kind := match[1], match[2], match[3]
	number, notNumber := strconv.ParseInt(text, 10, 64)
	switch {
	case name == "durable":
		q.durable = text == "true"
	case name == "auto_delete":
		q.autoDelete = text == "true"
	case name == unusable || q.arguments[name] != nil:
		return false
	case kind == "bool":
		q.arguments[name] = text == "true"
	case kind != "longstr" && notNumber == nil:
		q.arguments[name] = number
	default:
		q.arguments[name] = text
	}
	return true
}

// onChannel gives each question a channel of its own, since a refusal closes it.
func onChannel(conn *amqp.Connection, ask func(*amqp.Channel) error) error {
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	defer ch.Close()
	return ask(ch)
}
