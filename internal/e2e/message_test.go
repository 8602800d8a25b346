package e2e_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testenv"
)

func TestOnlyAFailingMessageIsStored(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		app, queue := s.app(), s.mq.queue(quorum)
		credits := onceward.Handle(app, "credit", func(ctx context.Context, job *onceward.Job[credit]) error {
			if err := applyCredit(ctx, job); job.Key != "op-1" || job.Attempt > 1 {
				return err
			}
			return errors.New("the account is frozen")
		}, onceward.Backoff(time.Hour)).Consume(onceward.Source{Queue: queue})
		stop := s.run(app)
		s.mq.send(queue, messages(0, 2)...)
		s.await("{ns}jobs", 2)
		s.mq.send(queue, messages(0, 2)...)
		s.await("{ns}jobs WHERE duplicates = 1", 2)
		stop()
		s.mq.wantEmpty(queue)
		s.wantLedger(1)
		s.wantCount("{ns}jobs WHERE key = 'op-0' AND status = 'completed' AND payload IS NULL", 1)

		adopted := s.get(app, credits.ID("", "op-1"))
		equal(t, "status", adopted.Status, onceward.Retrying)
		equal(t, "attempts", adopted.Attempts, 1)
		equal(t, "error", adopted.Error, "the account is frozen")
		equal(t, "body", string(adopted.Payload), operation(1).json())
		equal(t, "queue", adopted.Message.Queue, queue)

		s.run(app)
		_, err := app.Retry(t.Context(), adopted.ID)
		must(t, err)
		s.await("{ns}jobs WHERE status = 'completed' AND attempts = 2", 1)
		s.wantLedger(2)
	})
}

// failedByMessageID returns the failed jobs, under the message ids that they arrived with.
func (s *site) failedByMessageID(app *onceward.App) map[string]*onceward.Record {
	s.t.Helper()
	page, err := app.List(s.t.Context(), onceward.Filter{Status: onceward.Failed})
	must(s.t, err)
	failed := map[string]*onceward.Record{}
	for _, job := range page.Jobs {
		failed[job.Message.MessageID] = job
	}
	return failed
}

func TestUnusableMessagesAreKeptWhileTheQueueFlows(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		unusable := []struct{ id, kind, body, cause string }{
			{"keyless", "credit", `{"account":1,"amount":100}`, "no key"},
			{"keyless again", "credit", `{"account":1,"amount":100}`, "no key"},
			{"null key", "credit", `{"id":null,"account":1,"amount":100}`, "no key"},
			{"long key", "credit", `{"id":"` + strings.Repeat("k", 256) + `"}`, "255"},
			{"two keys", "credit", `{"id":"a","id":"b","account":1,"amount":100}`, "not JSON"},
			{"binary", "credit", "\x00\xff\xfe\x01", "not JSON"},
			{"empty", "credit", "", "not JSON"},
			{"undecodable", "credit", `{"id":"x","account":1,"amount":"a hundred"}`, "amount"},
			{"unmatched", "refund", `{"id":"y","account":1,"amount":100}`, "no handler"},
			{"conflicting", "credit", `{"id":"op-0","account":0,"amount":999}`, "payload"},
		}
		app, queue := s.app(), s.mq.queue(classic)
		onceward.Handle(app, "credit", applyCredit).
			Consume(onceward.Source{Queue: queue, Key: []string{"/id"}, When: map[string]string{"header:kind": "credit"}})
		for i, m := range unusable {
			s.mq.send(queue, withHeaders(operation(i).message(), amqp.Table{"kind": "credit"}),
				withHeaders(message(m.id, m.body), amqp.Table{"kind": m.kind}))
		}
		stop := s.run(app)
		s.await("{ns}jobs WHERE finished_at IS NOT NULL", 2*len(unusable))
		stop()
		s.mq.wantEmpty(queue)
		s.wantLedger(len(unusable))

		failed := s.failedByMessageID(app)
		for _, m := range unusable {
			job := failed[m.id]
			if job == nil || string(job.Payload) != m.body || !strings.Contains(job.Error, m.cause) {
				t.Errorf("%s: want its body and a cause with %q, got %+v", m.id, m.cause, job)
			}
		}
	})
}

func TestRetriedDeadLetterIsRoutedAfreshThroughTheFence(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		queue := s.mq.queue(classic)
		deploy := func(key string) (*onceward.App, func()) {
			app := s.app()
			onceward.Handle(app, "credit", applyCredit).Consume(onceward.Source{Queue: queue, Key: []string{key}})
			return app, s.run(app)
		}
		_, stop := deploy("header:id")
		changed := credit{ID: "op-0", Amount: 999}
		s.mq.send(queue, withHeaders(operation(0).message(), amqp.Table{"id": "op-0"}),
			message("applied", operation(0).json()), message("changed", changed.json()), message("hopeless", `{}`),
			message("new", operation(1).json()), message("new again", operation(1).json()))
		s.await("{ns}jobs WHERE finished_at IS NOT NULL", 6)
		stop()

		app, _ := deploy("/id")
		letters := s.failedByMessageID(app)
		equal(t, "dead letters", len(letters), 5)
		for _, letter := range letters {
			_, err := app.Retry(t.Context(), letter.ID)
			must(t, err)
		}
		s.awaitNone("{ns}due")
		s.wantLedger(2)
		for id, cause := range map[string]string{"applied": "", "new": "", "new again": "", "changed": "payload", "hopeless": "no key"} {
			job := s.get(app, letters[id].ID)
			if (job.Status == onceward.Completed) != (cause == "") || !strings.Contains(job.Error, cause) {
				t.Errorf("%s: %s with error %q, want cause %q", id, job.Status, job.Error, cause)
			}
		}
	})
}

// frame is a binary form of a credit: a marker that is not text, then the account and the amount.
func frame(c credit) []byte {
	return binary.BigEndian.AppendUint32([]byte{0xff, 0, byte(c.Account)}, uint32(c.Amount))
}

func unframe(body []byte) (credit, error) {
	if len(body) != 7 {
		return credit{}, errors.New("a frame has seven bytes")
	}
	return credit{Account: int(body[2]), Amount: int(binary.BigEndian.Uint32(body[3:]))}, nil
}

func TestRoutingFunctionAndCodec(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		app, queue, exchange := s.app(), s.mq.name(), s.mq.topic()
		onceward.Handle(app, "credit", applyCredit).Codec(unframe, nil)
		app.Route(queue, func(m *onceward.Message) (onceward.Route, error) {
			switch m.Type {
			case "ping":
				return onceward.Route{}, onceward.ErrIgnore
			case "error":
				return onceward.Route{}, errors.New("no such route")
			case "panic":
				panic("the router is broken")
			}
			return onceward.Route{Type: m.Type, Key: m.MessageID}, nil
		}, onceward.Binding{Exchange: exchange, RoutingKey: "bank.#"})
		stop := s.run(app)
		s.mq.awaitConsumers(queue, 1)

		typed := func(typ, id string, body []byte) amqp.Publishing {
			return amqp.Publishing{Type: typ, MessageId: id, Body: body}
		}
		short := []byte{0xff, 0}
		s.mq.publish(exchange, "bank.eu", typed("ping", "ping", nil), typed("error", "error", short), typed("panic", "panic", short),
			typed("loan", "unknown", short), typed("credit", "short", short),
			typed("credit", "op-0", frame(operation(0))), typed("credit", "op-0", frame(operation(0))),
			typed("credit", "op-0", frame(operation(5))), typed("credit", "op-1", frame(operation(1))))
		s.await("{ns}jobs WHERE finished_at IS NOT NULL", 7)
		s.await("{ns}jobs WHERE duplicates = 1", 1)
		stop()
		s.mq.wantEmpty(queue)
		s.wantLedger(2)
		s.wantCount("{ns}jobs", 7)
		failed := s.failedByMessageID(app)
		for id, cause := range map[string]string{
			"error": "no such route", "panic": "the router is broken", "unknown": "loan", "short": "seven bytes", "op-0": "payload",
		} {
			if job := failed[id]; job == nil || !strings.Contains(job.Error, cause) || !bytes.HasPrefix(job.Payload, short) {
				t.Errorf("%s: want its body and a cause with %q, got %+v", id, cause, job)
			}
		}
	})
}

// The first run sees the message as it arrived, and the second as it was stored.
func TestBinaryBodyAndOddHeadersSurviveAdoption(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		body := make([]byte, 2<<20)
		for i := range body {
			body[i] = byte(i)
		}
		sent := amqp.Publishing{Body: body, Timestamp: time.Unix(1_700_000_000_000, 0), ContentType: "\xff", Headers: amqp.Table{
			"id": int64(9007199254740993), "raw": []byte{0, 0xff}, "nul": "a\x00b", "\xfe": "name", "void": nil, "flag": true,
			"small": int8(-3), "half": 0.5, "price": amqp.Decimal{Scale: 2, Value: 1999}, "at": time.Unix(0, 0),
			"nested": amqp.Table{"list": []any{int32(1), "<two>"}},
		}}
		want := map[string]string{
			"id": "9007199254740993", "raw": "hex:00ff", "nul": "hex:610062", "hex:fe": "name", "flag": "true",
			"small": "-3", "half": "0.5", "price": "19.99", "at": "1970-01-01T00:00:00Z", "nested": `{"list":[1,"<two>"]}`,
		}
		app, queue := s.app(), s.mq.queue(classic)
		onceward.Handle(app, "audit", func(_ context.Context, job *onceward.Job[[]byte]) error {
			if !bytes.Equal(job.Payload, body) || !maps.Equal(job.Message.Headers, want) {
				t.Errorf("attempt %d got %d bytes and the headers %q", job.Attempt, len(job.Payload), job.Message.Headers)
			}
			if job.Queue(insertEntry, job.Key, 0, 0); job.Attempt == 1 {
				return errors.New("not yet")
			}
			return nil
		}, onceward.Backoff(time.Millisecond)).Consume(onceward.Source{Queue: queue, Key: []string{"header:id"}})
		s.run(app)
		s.mq.send(queue, sent, sent)
		s.await("{ns}jobs WHERE status = 'completed' AND attempts = 2 AND duplicates > 0", 1)
		s.wantTexts("SELECT op FROM ledger", "9007199254740993")
	})
}

func TestTwoHandlersReceiveOneMessageID(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		app, exchange := s.app(), s.mq.topic()
		queues := map[string]string{"credit": s.mq.name(), "audit": s.mq.name()}
		for jobType, queue := range queues {
			onceward.Handle(app, jobType, func(_ context.Context, job *onceward.Job[json.RawMessage]) error {
				job.Queue(insertEntry, job.Type+" "+job.Key, 0, 0)
				return nil
			}).Consume(onceward.Source{Queue: queue, Bindings: []onceward.Binding{{Exchange: exchange, RoutingKey: "#"}}})
		}
		s.run(app)
		for _, queue := range queues {
			s.mq.awaitConsumers(queue, 1)
		}
		s.mq.publish(exchange, "paid", operation(0).message(), operation(0).message())
		s.await("{ns}jobs WHERE status = 'completed' AND duplicates = 1", 2)
		s.wantTexts("SELECT op FROM ledger", "audit op-0", "credit op-0")
	})
}

// Both processes run the handler before either commits, so the look-up cannot help: only the fence can.
func TestCopiesRunningInTwoProcessesCommitOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		began, release := make(chan struct{}, 2), make(chan struct{})
		for range 2 {
			app, queue := s.app(), s.mq.queue(classic)
			onceward.Handle(app, "credit", func(ctx context.Context, job *onceward.Job[credit]) error {
				began <- struct{}{}
				<-release
				return applyCredit(ctx, job)
			}).Consume(onceward.Source{Queue: queue})
			s.run(app)
			s.mq.send(queue, operation(0).message())
		}
		testenv.Eventually(t, "both handlers to begin", func() bool { return len(began) == 2 })
		close(release)
		testenv.Eventually(t, "both commits", func() bool { return s.count("{ns}jobs WHERE duplicates = 1")+s.count("ledger") >= 2 })
		s.wantSettled(1)
	})
}
