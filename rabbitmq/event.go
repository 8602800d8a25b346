package rabbitmq

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/engine"
)

const (
	// maxName is the length of an AMQP short string.
	maxName = 255
	// frameReserve leaves room in the header frame for the other properties, and for the headers
	// that the broker adds on delivery.
	frameReserve = 2048
	// headerOverhead is a header's two lengths and its type.
	headerOverhead = 6
)

func toPublishing(e *engine.Event, now time.Time) amqp.Publishing {
	msg := amqp.Publishing{
		DeliveryMode: amqp.Persistent,
		MessageId:    e.MessageID,
		ContentType:  e.ContentType,
		Timestamp:    now,
		Body:         e.Body,
	}
	if len(e.Headers) > 0 {
		msg.Headers = make(amqp.Table, len(e.Headers))
		for name, value := range e.Headers {
			msg.Headers[name] = value
		}
	}
	return msg
}

// checkEvent refuses an event that would close the connection or channel of any broker.
func checkEvent(e *engine.Event, frameSize int) error {
	for _, field := range [...]struct{ name, value string }{
		{"message id", e.MessageID},
		{"routing key", e.RoutingKey},
		{"exchange", e.Exchange},
		{"content type", e.ContentType},
	} {
		if len(field.value) > maxName {
			return refused("its %s has %d bytes, and the limit is %d", field.name, len(field.value), maxName)
		}
	}
	if len(e.Headers) > maxFields {
		return refused("it has %d headers, and the limit is %d", len(e.Headers), maxFields)
	}
	size := 0
	for name, value := range e.Headers {
		if len(name) > maxName {
			return refused("a header's name has %d bytes, and the limit is %d", len(name), maxName)
		}
		if name == "CC" || name == "BCC" {
			return refused("RabbitMQ reserves the header %s for a list of routing keys", name)
		}
		size += headerOverhead + len(name) + len(value)
	}
	if limit := frameSize - frameReserve; size > limit {
		return refused("its headers have %d bytes, and the limit is %d", size, limit)
	}
	return nil
}

func refused(format string, args ...any) error {
	return fmt.Errorf("%w: %s", engine.ErrRefused, fmt.Sprintf(format, args...))
}
