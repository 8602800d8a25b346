package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// orderKeys is how many lines the ordered jobs take turns to join.
const orderKeys = 4

type operation struct {
	Op   int    `json:"op"`
	Sent int64  `json:"sent"`
	Fill string `json:"fill"`
}

// stream sends the operations of one job type, numbered from 0, each only after the last was accepted.
type stream struct {
	kind      string
	perSecond time.Duration
	send      func(ctx context.Context, kind string, op int, payload []byte) error
	accepted  int
}

func (s *site) newStreams() []*stream {
	return []*stream{
		{kind: "http", perSecond: 20, send: s.post},
		{kind: "message", perSecond: 30, send: s.publish},
		{kind: "sql", perSecond: 8, send: s.insert},
		{kind: "ordered", perSecond: 10, send: s.post},
		{kind: "retried", perSecond: 2, send: s.post},
		{kind: "failing", perSecond: 1, send: s.post},
		{kind: "expiring", perSecond: 5, send: s.post},
		{kind: "webhook", perSecond: 4, send: s.post},
	}
}

// flow sends every fourth operation twice.
func (s *stream) flow(p pacer) error {
	return p.every(time.Second/s.perSecond, func(op int) error {
		payload, err := json.Marshal(operation{Op: op, Sent: time.Now().Unix(), Fill: strings.Repeat("x", op*37%1000)})
		send := func(ctx context.Context) error { return s.send(ctx, s.kind, op, payload) }
		if err == nil {
			err = insist(p.ctx, send)
		}
		if err == nil && op%4 == 0 {
			err = insist(p.ctx, send)
		}
		if err != nil {
			return fmt.Errorf("sending %s %d: %w", s.kind, op, err)
		}
		s.accepted++
		return nil
	})
}

// post tries the peer first for a third of the jobs.
func (s *site) post(ctx context.Context, kind string, op int, payload []byte) (err error) {
	body := fmt.Sprintf(`{"type": %q, "payload": %s}`, kind, payload)
	if kind == "ordered" {
		body = fmt.Sprintf(`{"order_key": %d, %s`, op%orderKeys, body[1:])
	}
	header := http.Header{"Idempotency-Key": {strconv.Itoa(op)}}
	if op%3 == 0 {
		if _, err = call(ctx, http.MethodPost, s.peerAddr+"/api/v1/jobs", body, header); err == nil || errors.Is(err, errWrong) {
			return err
		}
	}
	_, err = call(ctx, http.MethodPost, s.survivorAddr+"/api/v1/jobs", body, header)
	return err
}

func (s *site) insert(ctx context.Context, kind string, op int, payload []byte) error {
	_, err := s.db.ExecContext(ctx, s.submit, kind, strconv.Itoa(op), string(payload))
	return err
}

func (s *site) publish(ctx context.Context, _ string, op int, payload []byte) error {
	queue := s.Name + ".messages"
	return s.producer.with(queue, func(channel *amqp.Channel) error {
		message := amqp.Publishing{MessageId: strconv.Itoa(op), DeliveryMode: amqp.Persistent, Body: payload}
		confirmation, err := channel.PublishWithDeferredConfirm("", queue, false, false, message)
		if err != nil {
			return err
		}
		if confirmed, err := confirmation.WaitContext(ctx); !confirmed {
			return errors.Join(errors.New("the broker did not confirm"), err)
		}
		return nil
	})
}

// browse reads what operators read, and walks away from a request that waits.
func (s *site) browse(p pacer) error {
	paths := []string{"/", "/jobs", "/errors", "/outbox", "/workers", "/api/v1/types", "/api/v1/jobs?status=failed", "/readyz"}
	return p.every(time.Second, func(n int) error {
		if _, err := call(p.ctx, http.MethodGet, s.survivorAddr+paths[n%len(paths)], "", nil); errors.Is(err, errWrong) {
			return err
		}
		ctx, cancel := context.WithTimeout(p.ctx, 300*time.Millisecond)
		defer cancel()
		const neverDue = `{"type": "sql", "payload": {"op": -1}, "run_at": "2200-01-01T00:00:00Z"}`
		header := http.Header{"Idempotency-Key": {"never due"}, "Prefer": {"wait=60"}}
		if _, err := call(ctx, http.MethodPost, s.survivorAddr+"/api/v1/jobs", neverDue, header); errors.Is(err, errWrong) {
			return err
		}
		return nil
	})
}

// call returns the body of a success. Any other answer but 503 is errWrong.
func call(ctx context.Context, method, target, body string, header http.Header) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+target, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	if header != nil {
		request.Header = header
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode == http.StatusServiceUnavailable:
		return "", errors.New(response.Status)
	case response.StatusCode >= 300:
		return "", fmt.Errorf("%w from %s: %s: %.300s", errWrong, target, response.Status, answer)
	}
	return string(answer), err
}

// producer is a connection to the broker that is made again after any failure.
type producer struct {
	url     string
	conn    *amqp.Connection
	channel *amqp.Channel
}

// with does not call use until the queue exists.
func (p *producer) with(queue string, use func(*amqp.Channel) error) (err error) {
	if p.conn == nil {
		err = p.dial(queue)
	}
	if err == nil {
		err = use(p.channel)
	}
	if err != nil {
		p.hangUp()
	}
	return err
}

func (p *producer) dial(queue string) error {
	conn, err := amqp.Dial(p.url)
	if err != nil {
		return err
	}
	p.conn = conn
	if p.channel, err = conn.Channel(); err != nil {
		return err
	}
	if _, err := p.channel.QueueDeclarePassive(queue, true, false, false, false, nil); err != nil {
		return err
	}
	return p.channel.Confirm(false)
}

func (p *producer) hangUp() {
	if p.conn != nil {
		_ = p.conn.Close() // it fails only if the connection has gone already
	}
	p.conn = nil
}

// receiver takes webhooks. It acts once for each idempotency key, and turns away a third of first calls.
type receiver struct {
	mu      sync.Mutex
	calls   map[string]int
	applied []int
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var o operation
	if err := json.NewDecoder(request.Body).Decode(&o); err != nil {
		w.WriteHeader(http.StatusServiceUnavailable) // the caller was killed as it wrote
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls == nil {
		r.calls = map[string]int{}
	}
	key, needed := request.Header.Get("Idempotency-Key"), 1
	if o.Op%3 == 0 {
		needed = 2
	}
	switch r.calls[key]++; {
	case r.calls[key] < needed:
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.calls[key] == needed:
		r.applied = append(r.applied, o.Op)
	}
}
