package rabbitmq

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/engine"
)

// messageOverhead stands for a message's properties and bookkeeping. It keeps every size positive.
const messageOverhead = 512

func toMessage(queue string, d *amqp.Delivery) engine.Message {
	msg := engine.Message{
		Queue:       queue,
		Exchange:    d.Exchange,
		RoutingKey:  d.RoutingKey,
		MessageID:   d.MessageId,
		ContentType: d.ContentType,
		Type:        d.Type,
		Body:        d.Body,
	}
	// Some producers put milliseconds here. Such a year has no JSON form, and the message could
	// not be stored with it.
	if t := d.Timestamp.UTC(); t.Year() >= 1 && t.Year() <= 9999 {
		msg.Timestamp = t
	}
	for name, value := range d.Headers {
		if value == nil {
			continue
		}
		if msg.Headers == nil {
			msg.Headers = make(map[string]string, len(d.Headers))
		}
		msg.Headers[name] = fieldText(value)
	}
	return msg
}

// footprint is roughly the memory that a message holds.
func footprint(msg *engine.Message) int {
	size := messageOverhead + len(msg.Body)
	for name, value := range msg.Headers {
		size += len(name) + len(value)
	}
	return size
}

func fieldText(field any) string {
	switch v := field.(type) {
	case string:
		return v
	case []byte:
		return string(v)
	case float32:
		return strconv.FormatFloat(float64(v), 'f', -1, 32)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case amqp.Decimal:
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(v.Scale)), nil)
		return new(big.Rat).SetFrac(big.NewInt(int64(v.Value)), unit).FloatString(int(v.Scale))
	case time.Time:
		return v.UTC().Format(time.RFC3339)
	case amqp.Table, []any:
		var text strings.Builder
		enc := json.NewEncoder(&text)
		enc.SetEscapeHTML(false)
		_ = enc.Encode(fieldJSON(v)) // fieldJSON leaves nothing that JSON cannot hold.
		return strings.TrimSuffix(text.String(), "\n")
	default:
		return fmt.Sprint(v)
	}
}

func fieldJSON(field any) any {
	switch v := field.(type) {
	case amqp.Table:
		object := make(map[string]any, len(v))
		for name, member := range v {
			object[name] = fieldJSON(member)
		}
		return object
	case []any:
		array := make([]any, len(v))
		for i, element := range v {
			array[i] = fieldJSON(element)
		}
		return array
	case []byte, time.Time:
		return fieldText(v)
	case amqp.Decimal, float32, float64:
		text := fieldText(v)
		if f, _ := strconv.ParseFloat(text, 64); math.IsNaN(f) || math.IsInf(f, 0) {
			return text
		}
		return json.Number(text)
	default:
		return v
	}
}
