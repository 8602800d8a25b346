package check

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/jsondoc"
)

// Placeholder stands for the key in a body or a header's value.
const Placeholder = "{{key}}"

// Message is the sample that every trial publishes.
type Message struct {
	Body []byte
	// Other is a second valid body. If it is nil, one is derived from Body.
	Other   []byte
	Headers map[string]string
	// ContentType defaults to application/json for a body that is JSON.
	ContentType string
}

func (m Message) publishing(key string, body []byte) amqp.Publishing {
	p := amqp.Publishing{
		MessageId: key, DeliveryMode: amqp.Persistent, Timestamp: time.Now(), ContentType: m.ContentType, Headers: amqp.Table{},
		Body: bytes.ReplaceAll(jsondoc.Trim(body), []byte(Placeholder), []byte(key)),
	}
	if jsondoc.Check(p.Body) == nil {
		p.ContentType = cmp.Or(p.ContentType, "application/json")
	}
	for name, value := range m.Headers {
		p.Headers[name] = strings.ReplaceAll(value, Placeholder, key)
	}
	return p
}

// other differs from Body as little as it can, so that the consumer is likely to accept it: by a
// digit of the last JSON number, or else by a final line break.
func (m Message) other() []byte {
	if m.Other != nil {
		return m.Other
	}
	body := slices.Clone(jsondoc.Trim(m.Body))
	var end int64
	tokens := jsontext.NewDecoder(bytes.NewReader(body))
	for token, err := tokens.ReadToken(); err == nil; token, err = tokens.ReadToken() {
		if token.Kind() == '0' {
			end = tokens.InputOffset()
		}
	}
	switch {
	case end == 0 || jsondoc.Check(body) != nil:
		return append(body, '\n')
	case body[end-1] == '9':
		body[end-1]--
	default:
		body[end-1]++
	}
	return body
}
