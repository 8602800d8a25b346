package conformance_test

import (
	"slices"
	"testing"

	"github.com/onceward/onceward"
)

func TestSubmittingFromSQL(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", apply)
		submit := w.pick("INSERT INTO onceward_submit (type, key, payload) VALUES ($1, $2, $3)", "SELECT submit($1, $2, $3)")
		tx := p.transaction()
		w.must(tx.exec(submit, "credit", "dropped", `{"amount":1}`))
		w.must(tx.rollback())
		for _, row := range [][]any{
			{"credit", "a", `{"amount":1}`},
			{"credit", "a", "\ufeff{ \"amount\": 1.0 }\r\n"},
			{"credit", "a", `{"amount":2}`},
			{"credit", "", `{"amount":3}`},
			{"no such type", "b", `{}`},
			{"credit", "garbled", `{"amo`},
			{"credit", "empty", ``},
			{"elsewhere", "c", `{}`},
		} {
			w.exec(submit, row...)
		}
		w.exec(w.pick(`INSERT INTO onceward_submit (type, key, payload, tenant) VALUES ('credit', 'd', json_object('amount', 4), 't')`,
			`SELECT submit('credit', 'd', json_build_object('amount', 4), tenant => 't')`))
		system, err := p.System(w.ctx)
		w.must(err)
		w.equal("submissions that wait", system.Intake, int64(9))
		p.start()
		w.eventually("an empty intake", func() bool { return w.count("intake") == 0 })

		w.equal("duplicates", p.ends(credits.ID("", "a"), onceward.Completed, 1).Duplicates, 1)
		p.completes(credits.ID("t", "d"))
		p.ends(credits.ID("", "garbled"), onceward.Failed, 1)
		p.ends(credits.ID("", "empty"), onceward.Failed, 1)
		w.wantEffects("a", "d")
		w.equal("total", w.number("SELECT sum(amount) FROM effects"), 5)
		w.equal("a type of another process", p.list(onceward.Filter{Type: "elsewhere"})[0].Status, onceward.Pending)
		letters := p.deadLetters()
		w.equal("dead letters", len(letters), 3)
		w.mentions(letters[`{"amount":2}`].Error, "conflict")
		w.mentions(letters[`{"amount":3}`].Error, "key is missing")
		w.mentions(letters[`{}`].Error, "unknown job type")
	})
}

// deadLetters are the failed jobs that hold no key, by payload.
func (p *process) deadLetters() map[string]onceward.Record {
	letters := map[string]onceward.Record{}
	for _, r := range p.list(onceward.Filter{Status: onceward.Failed}) {
		if r.Key == "" {
			letters[string(r.Payload)] = *r
		}
	}
	return letters
}

func TestPublishingFromSQL(t *testing.T) {
	each(t, func(w *world) {
		p, _, broker := w.consuming(settings{}, apply)
		publish := w.pick("INSERT INTO onceward_publish (exchange, routing_key, body) VALUES ('events', $1, $2)", "SELECT publish('events', $1, $2)")
		tx := p.transaction()
		w.must(tx.exec(publish, "dropped", "{}"))
		w.must(tx.rollback())
		w.exec(w.pick(publish, "SELECT publish('events', $1, $2::jsonb)"), "a", `{"é": 1}`)
		w.exec(publish, "b", "")
		w.exec(w.pick(`INSERT INTO onceward_publish (exchange, routing_key, body, headers, content_type, message_id)
			VALUES ('events', 'c', 'text', '{"h":"v"}', 'text/plain', 'mine')`,
			`SELECT publish('events', 'c', 'text', headers => '{"h":"v"}', content_type => 'text/plain', message_id => 'mine')`))
		p.start()
		w.eventually("an empty outbox", func() bool { return w.count("outbox") == 0 })

		events := broker.published("events")
		if len(events) != 3 {
			w.Fatalf("published %+v", events)
		}
		slices.SortFunc(events, func(a, b onceward.Event) int { return int(a.RoutingKey[0]) - int(b.RoutingKey[0]) })
		a, b, c := events[0], events[1], events[2]
		w.equal("a", []string{string(a.Body), a.ContentType}, []string{`{"é": 1}`, "application/json"})
		w.equal("b", string(b.Body), "")
		w.equal("ids of their own", a.MessageID != "" && a.MessageID != b.MessageID, true)
		w.equal("c", []string{string(c.Body), c.Headers["h"], c.ContentType, c.MessageID}, []string{"text", "v", "text/plain", "mine"})
	})
}
