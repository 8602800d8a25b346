package e2e_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// recorder declares a handler that enters its type, tenant and key in the ledger.
func recorder(jobType, queue, settings string) string {
	return fmt.Sprintf(`
		[handlers.%[1]s]
		consume.queue = %[2]q
		%[3]s
		sql = [{ run = "INSERT INTO ledger (op, amount) VALUES ('%[1]s/' || @job_tenant || '/' || @job_key, @amount)" }]
	`, jobType, queue, settings)
}

// consumeAll runs serve until the queue is empty.
func (s *site) consumeAll(queue, config string) {
	s.t.Helper()
	s.fleet(1, config).drain(queue)
}

const (
	entries     = `SELECT op || ' ' || amount FROM ledger`
	deadLetters = `{ns}jobs WHERE status = 'failed' AND key = '' AND payload IS NOT NULL`
)

func TestKeysAndTenantsComeFromTheMessage(t *testing.T) {
	cases := []struct {
		name, settings string
		queue          amqp.Table
		messages       []amqp.Publishing
		entries        []string
		deadLetters    int
	}{{
		name: "message_id", queue: classic,
		messages: []amqp.Publishing{
			message("a", `{"amount":100}`), message("b", `{"amount":100}`), message("a", "\ufeff{ \"amount\": 1e2 }\r\n"),
			message("", `{"amount":100}`), message("", `{"amount":100}`),
		},
		entries: []string{"credit//a 100", "credit//b 100"}, deadLetters: 2,
	}, {
		name: "header", queue: quorum, settings: `consume.key = "header:x-op"`,
		messages: []amqp.Publishing{
			withHeaders(message("1", `{"amount":1}`), amqp.Table{"x-op": int32(7)}),
			withHeaders(message("2", `{"amount":1}`), amqp.Table{"x-op": "7"}),
			withHeaders(message("3", `{"amount":1}`), amqp.Table{"x-op": []byte("7")}),
			withHeaders(message("3", `{"amount":2}`), amqp.Table{"x-op": []byte{0xff, 0}}),
			withHeaders(message("4", `{"amount":3}`), amqp.Table{"x-op": nil}),
		},
		entries: []string{"credit//7 1", "credit//hex:ff00 2"}, deadLetters: 1,
	}, {
		name: "pointer", queue: quorum, settings: `consume.key = "/data/0/a~1b"`,
		messages: []amqp.Publishing{
			message("1", `{"data":[{"a/b":9007199254740992}],"amount":1}`),
			message("1", `{"data":[{"a/b":9007199254740993}],"amount":1}`),
			message("2", `{"data":[{"a/b":42}],"amount":9007199254740993}`),
			message("3", `{"data":[{"a/b":42.0}],"amount":9007199254740993}`),
			message("4", `{"data":[{"a/b":"é'; --"}],"amount":3}`),
			message("5", `{"data":[{"a/b":"\u00e9'; --"}],"amount":3}`),
			message("6", `{"data":[{"a/b":{}}],"amount":4}`),
		},
		entries:     []string{"credit//9007199254740992 1", "credit//9007199254740993 1", "credit//42 9007199254740993", "credit//é'; -- 3"},
		deadLetters: 1,
	}, {
		name: "several parts", queue: classic, settings: `consume.key = ["/source", "header:n"]`,
		messages: []amqp.Publishing{
			withHeaders(message("", `{"source":"a:b","amount":1}`), amqp.Table{"n": "c"}),
			withHeaders(message("", `{"source":"a:b","amount":1}`), amqp.Table{"n": "c"}),
			withHeaders(message("", `{"source":"a","amount":1}`), amqp.Table{"n": "b:c"}),
			message("half a key", `{"source":"a","amount":1}`),
		},
		entries: []string{`credit//a\:b:c 1`, `credit//a:b\:c 1`}, deadLetters: 1,
	}, {
		name: "tenant", queue: classic, settings: `consume.tenant = "/shop"`,
		messages: []amqp.Publishing{
			message("k", `{"shop":"north","amount":1}`), message("k", `{"shop":"south","amount":2}`),
			message("k", `{"shop":"south","amount":2}`), message("k", `{"amount":3}`),
		},
		entries: []string{"credit/north/k 1", "credit/south/k 2"}, deadLetters: 1,
	}, {
		name: "MassTransit envelope", queue: quorum,
		settings: `
			consume.key = "/messageId"
			consume.when = { "/messageType/0" = "urn:message:Bank:Credit" }
			fields = { amount = "/message/amount" }
			compare = ["/message"]`,
		messages: []amqp.Publishing{
			message("", `{"messageId":"m","messageType":["urn:message:Bank:Credit"],"sentTime":"2026-01-01T00:00:00Z","message":{"amount":5}}`),
			message("", `{"messageId":"m","messageType":["urn:message:Bank:Credit"],"sentTime":"2026-01-01T00:00:09Z","message":{"amount":5}}`),
		},
		entries: []string{"credit//m 5"},
	}}
	onBoth(t, func(t *testing.T, shared *site) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				s := shared.emptied(t)
				queue := s.mq.queue(c.queue)
				s.mq.send(queue, c.messages...)
				s.consumeAll(queue, recorder("credit", queue, c.settings))
				s.wantTexts(entries, c.entries...)
				s.wantCount(deadLetters, c.deadLetters)
				s.wantCount("{ns}jobs", len(c.entries)+c.deadLetters)
				s.exec("DELETE FROM {ns}jobs")
			})
		}
	})
}

// emptied lends the site to a subtest, with nothing in its ledger.
func (s *site) emptied(t *testing.T) *site {
	lent := *s
	lent.t, lent.mq = t, newPeer(t, s.broker)
	lent.exec("DELETE FROM ledger")
	return &lent
}

func TestTypesShareAQueue(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		queue, exchange := s.mq.name(), s.mq.topic()
		typed := recorder("credit", queue, fmt.Sprintf(`
			consume.when = { "/type" = "credit", "header:version" = "2" }
			consume.bindings = [{ exchange = %q, routing_key = "bank.*" }]`, exchange)) +
			recorder("audit", queue, `consume.when = { routing_key = "bank.large" }`)
		send := func(routingKey, id, typ string) {
			m := withHeaders(message(id, `{"type":"`+typ+`","amount":1}`), amqp.Table{"version": int16(2)})
			s.mq.publish(exchange, routingKey, m, m)
		}

		f := s.fleet(1, typed+recorder("refund", queue, ""))
		s.mq.awaitConsumers(queue, 1)
		send("bank.small", "one", "credit")
		send("bank.large", "both", "credit")
		send("bank.small", "fallback", "other")
		send("shop.small", "unbound", "credit")
		f.drain(queue)
		want := []string{"credit//one 1", "credit//both 1", "audit//both 1", "refund//fallback 1"}
		s.wantTexts(entries, want...)
		s.wantCount("{ns}jobs WHERE duplicates > 0", len(want))

		send("bank.small", "kept", "other")
		s.consumeAll(queue, typed)
		s.wantCount(deadLetters, 2)

		// A body that cannot be read might have matched, so it is kept all the same.
		send("bank.small", "ignored", "other")
		s.mq.publish(exchange, "bank.small", withHeaders(message("cut short", `{"type":"cre`), amqp.Table{"version": "2"}))
		s.consumeAll(queue, typed+recorder("refund", queue, "consume.when = { \"/type\" = \"refund\" }\nconsume.ignore_unmatched = true"))
		s.wantCount(deadLetters, 3)
		s.wantTexts(entries, want...)
	})
}

func TestEditingCompareNeverDoublesACloudEvent(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		queue := s.mq.queue(classic)
		for i, compare := range []string{`compare = ["/data"]`, ``, `compare = ["/data/amount", "/type"]`} {
			for second := range 2 {
				s.mq.send(queue, message("", fmt.Sprintf(
					`{"specversion":"1.0","source":"bank","id":"1","type":"credit","time":"2026-01-01T00:0%d:0%dZ","data":{"amount":5}}`, i, second)))
			}
			s.consumeAll(queue, recorder("credit", queue, "consume.key = [\"/source\", \"/id\"]\nfields.amount = \"/data/amount\"\n"+compare))
			s.wantTexts(entries, "credit//bank:1 5")
			if i == 0 {
				s.wantCount(deadLetters, 0)
			}
		}
	})
}
