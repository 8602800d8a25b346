package engine

import (
	"context"
	"errors"
	"time"
)

// Broker carries messages in and events out. It holds no rule about jobs.
type Broker interface {
	// Consume hands the queue's messages to sub.Deliver, in order and from one goroutine, and
	// reconnects after every failure for as long as ctx lives. Once ctx ends it takes no more
	// messages, waits until each one it handed over is settled, sends the acknowledgements it
	// owes and returns. A silent broker delays that last step by a few seconds at most.
	Consume(ctx context.Context, sub Subscription)

	// Publish sends the events as persistent, mandatory messages and returns one result for each.
	// Nil means confirmed and not returned. ErrUnroutable and ErrRefused (wrapped) are verdicts on
	// that event alone; after any other error the event may or may not have arrived. It returns
	// promptly when ctx ends, and is safe for concurrent use.
	Publish(ctx context.Context, events []Event) []error
}

// Verdicts of Broker.Publish on a single event.
var (
	ErrUnroutable = errors.New("no queue is bound to receive the event")
	ErrRefused    = errors.New("the broker refused the event")
)

// Subscription says what to consume and where to hand it.
type Subscription struct {
	// Queue is used as it is if it exists, and is otherwise declared as a quorum queue.
	Queue string
	// Bindings tie the queue to exchanges that already exist.
	Bindings []Binding
	// Ordered asks for the queue's order to survive a change of consumer. A missing queue is declared
	// with a single active consumer, and the subscription gives up its turn only together with every
	// delivery that it has not acknowledged.
	Ordered bool
	// Ready is called before each attempt to subscribe, and blocks until deliveries are wanted.
	// It fails only when ctx ends.
	Ready func(ctx context.Context) error
	// Live reports each time that the subscription comes up or goes down.
	Live func(up bool)
	// Deliver takes over a message. It does not block.
	Deliver func(Delivery)
}

// Binding routes an exchange's messages to a queue.
type Binding struct {
	Exchange   string
	RoutingKey string
}

// Delivery is a message that the broker holds until it is settled.
type Delivery struct {
	Message     Message
	Redelivered bool
	Settler     Settler
}

// Settler ends a delivery. Exactly one of its methods is called, once, from any goroutine.
// Neither blocks.
type Settler interface {
	// Ack lets the broker forget the message.
	Ack()
	// Abandon leaves the message with the broker, which delivers it again after the subscription
	// closes. It is used only at shutdown.
	Abandon()
}

// Message is what a producer sent.
type Message struct {
	Queue       string `json:"queue"`
	Exchange    string `json:"exchange,omitempty"`
	RoutingKey  string `json:"routing_key,omitempty"`
	MessageID   string `json:"message_id,omitempty"`
	ContentType string `json:"content_type,omitempty"`
	// Type is the AMQP type property, which need not be a job type.
	Type      string    `json:"type,omitempty"`
	Timestamp time.Time `json:"timestamp,omitzero"`
	// Headers holds each header as text: strings and byte arrays as they are, numbers in decimal,
	// times in RFC 3339, tables and arrays as JSON. A void header is left out.
	Headers map[string]string `json:"headers,omitempty"`
	Body    []byte            `json:"-"`
}

// Event is a message to publish through the outbox.
type Event struct {
	Exchange   string
	RoutingKey string
	Body       []byte
	// ContentType defaults to application/json if the body is JSON.
	ContentType string
	Headers     map[string]string
	// MessageID is the same on every copy that is sent. If it is empty, one is made.
	MessageID string
	// OrderKey, if set, holds the event back until those committed before it with that key are confirmed.
	OrderKey string
	// DropUnroutable discards the event if no queue is bound to receive it. By default the event
	// is kept and sent again until one is.
	DropUnroutable bool
}
