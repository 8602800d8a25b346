package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testenv"
)

func byMessageID(deliveries []amqp.Delivery) map[string][]amqp.Delivery {
	copies := map[string][]amqp.Delivery{}
	for _, d := range deliveries {
		copies[d.MessageId] = append(copies[d.MessageId], d)
	}
	return copies
}

// wantEvents checks the events in a queue, each given as its body, content type and headers.
func (s *site) wantEvents(queue string, want ...string) {
	s.t.Helper()
	var got []string
	for id, copies := range byMessageID(s.mq.takeAll(queue)) {
		d := copies[0]
		if id == "" || d.DeliveryMode != amqp.Persistent {
			s.t.Errorf("event %q has the id %q and delivery mode %d", d.Body, id, d.DeliveryMode)
		}
		got = append(got, fmt.Sprintf("%s %s %v", d.Body, d.ContentType, d.Headers))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.t.Errorf("events:\n got %q\nwant %q", got, want)
	}
}

// publish commits events in a transaction of the application's own.
func (s *site) publish(app *onceward.App, events ...onceward.Event) {
	s.t.Helper()
	tx := s.begin()
	must(s.t, app.PublishTx(s.t.Context(), s.join(tx), events...))
	must(s.t, tx.Commit())
}

func numbered(queue string, n int) (events []onceward.Event) {
	for i := range n {
		events = append(events, onceward.Event{RoutingKey: queue, Body: []byte(operation(i).json())})
	}
	return events
}

func TestHandlerPublishesOnlyWithItsCommit(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		app, events := s.app(), s.mq.queue(classic)
		credits := onceward.Handle(app, "credit", func(ctx context.Context, job *onceward.Job[credit]) error {
			job.Publish("", events, map[string]int{job.Key: job.Attempt})
			job.PublishEvent(onceward.Event{RoutingKey: events, Body: []byte("\xff\x00"), ContentType: "image/png", Headers: map[string]string{"op": job.Key}})
			if job.Key == "second try" && job.Attempt == 1 {
				return errors.New("not yet")
			}
			return applyCredit(ctx, job)
		}, onceward.MaxAttempts(2), onceward.Backoff(time.Millisecond))
		_, err := credits.SubmitAll(t.Context(),
			onceward.Item[credit]{Key: "first try", Payload: operation(0)},
			onceward.Item[credit]{Key: "second try", Payload: operation(1)},
			onceward.Item[credit]{Key: "no such account", Payload: credit{Account: accounts}})
		must(t, err)
		s.run(app)
		s.awaitNone("{ns}due")
		s.awaitNone("{ns}outbox")
		s.wantLedger(2)
		s.wantEvents(events, `{"first try":1} application/json map[]`, "\xff\x00 image/png map[op:first try]",
			`{"second try":2} application/json map[]`, "\xff\x00 image/png map[op:second try]")
	})
}

func TestCallerPublishesAndSubmitsOnlyWithItsCommit(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		app, events := s.app(), s.mq.queue(classic)
		credits := onceward.Handle(app, "credit", applyCredit)
		s.run(app)
		for i, fate := range []string{"kept", "undone"} {
			tx := s.begin()
			must(t, app.PublishTx(t.Context(), s.join(tx),
				onceward.Event{RoutingKey: events, Body: []byte("Go " + fate), ContentType: "text/plain", Headers: map[string]string{"é": "ü"}}))
			s.call(tx, "publish", "exchange, routing_key, body", "", events, `{"sql":"`+fate+`"}`)
			s.call(tx, "publish", "exchange, routing_key, body, headers, content_type", "", events, `a\b,€,`+fate, `{"n":1,"s":"x"}`, "text/csv")
			_, err := credits.SubmitTx(t.Context(), s.join(tx), items(2*i, 2*i+1)...)
			must(t, err)
			for range 2 {
				s.call(tx, "submit", "type, key, payload", "credit", operation(2*i+1).ID, operation(2*i+1).json())
			}
			if fate == "kept" {
				must(t, tx.Commit())
			} else {
				must(t, tx.Rollback())
			}
		}
		for _, table := range []string{"{ns}intake", "{ns}due", "{ns}outbox"} {
			s.awaitNone(table)
		}
		s.wantSettled(2)
		s.wantEvents(events, "Go kept text/plain map[é:ü]", `{"sql":"kept"} application/json map[]`, `a\b,€,kept text/csv map[n:1 s:x]`)
	})
}

// The events reach the queue, but their confirms never come back.
func TestResentEventKeepsItsMessageID(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		const n = 20
		proxy, queue := newProxy(t, s.broker), s.mq.queue(classic)
		s.broker = proxy.URL()
		app := s.app()
		s.run(app)
		s.publish(app, numbered(queue, 1)...)
		s.awaitNone("{ns}outbox")
		s.mq.takeAll(queue)

		proxy.SetLatency(time.Hour)
		events := numbered(queue, n)
		events[0].MessageID = "chosen"
		s.publish(app, events...)
		first := s.mq.take(queue, 1)
		s.wantCount("{ns}outbox", n)
		proxy.SetLatency(0)
		proxy.Cut()
		s.awaitNone("{ns}outbox")

		copies := byMessageID(append(first, s.mq.takeAll(queue)...))
		equal(t, "distinct message ids", len(copies), n)
		if len(copies["chosen"]) == 0 || len(copies[first[0].MessageId]) < 2 {
			t.Errorf("want the id that was chosen, and %q twice; got %q", first[0].MessageId, slices.Collect(maps.Keys(copies)))
		}
	})
}

// SQLite has one writer at a time, so its rows commit in order.
func TestEventThatCommitsLateIsSent(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), testenv.AMQP(t))
	app, queue := s.app(), s.mq.queue(classic)
	s.run(app)
	slow := s.begin()
	s.call(slow, "publish", "exchange, routing_key, body", "", queue, "late")
	// Later rows are sent for longer than the relay looks back.
	for began := time.Now(); time.Since(began) < 2*time.Second; {
		s.publish(app, numbered(queue, 1)...)
		s.awaitNone("{ns}outbox")
	}
	equal(t, "the first event", string(s.mq.takeAll(queue)[0].Body), operation(0).json())
	must(t, slow.Commit())
	s.awaitNone("{ns}outbox")
	s.wantEvents(queue, "late  map[]")
}

func TestUndeliverableEventsWaitWithoutHoldingUpOthers(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		app, open, missing, exchange := s.app(), s.mq.queue(classic), s.mq.name(), testenv.Name(t)
		full := s.mq.queue(amqp.Table{amqp.QueueMaxLenArg: int32(1), amqp.QueueOverflowArg: amqp.QueueOverflowRejectPublish})
		s.mq.send(full, message("", "in the way"))
		s.publish(app, append([]onceward.Event{
			{RoutingKey: missing, Body: []byte("no queue")},
			{RoutingKey: missing, Body: []byte("dropped"), DropUnroutable: true},
			{Exchange: exchange, Body: []byte("no exchange")},
			{RoutingKey: full, Body: []byte("queue full"), DropUnroutable: true},
		}, numbered(open, 100)...)...)
		s.run(app)
		s.await("{ns}outbox WHERE refusals > 0 AND error <> ''", 3)
		s.awaitNone("{ns}outbox WHERE refusals = 0")
		s.wantCount("{ns}outbox", 3)
		equal(t, "good events", len(byMessageID(s.mq.takeAll(open))), 100)

		s.mq.declare(missing, classic)
		s.mq.take(full, 1)
		must(t, s.mq.channel().ExchangeDeclare(exchange, amqp.ExchangeFanout, true, true, false, false, nil))
		must(t, s.mq.channel().QueueBind(open, "", exchange, false, nil))
		s.awaitNone("{ns}outbox")
		s.wantEvents(missing, "no queue  map[]")
		s.wantEvents(full, "queue full  map[]")
		s.wantEvents(open, "no exchange  map[]")
	})
}
