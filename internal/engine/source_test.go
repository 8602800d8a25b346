package engine

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// routesOf shows where sources, of the types t0, t1 and so on, send a message.
func routesOf(m Message, all ...Source) string {
	var ss sources
	for i, s := range all {
		if err := ss.add(fmt.Sprint("t", i), s); err != nil {
			return "refused: " + err.Error()
		}
	}
	return strings.Join(column(ss.route(cleanMessage(&m)), func(r routed) string {
		if r.err != nil {
			return "failed: " + r.err.Error()
		}
		return r.Tenant + "|" + r.Type + "|" + r.Key
	}), ", ")
}

func keyed(selectors ...string) Source { return Source{Key: selectors} }

// Stored keys depend on these: a change would make old messages new.
func TestKeysNeverChange(t *testing.T) {
	m := Message{
		MessageID: `a:b\`, RoutingKey: "paid", Headers: map[string]string{"org": "acme", "raw": "\xff\x00"},
		Body: []byte("\ufeff" + `{"id": 9007199254740993, "ok": true, "a/b": ["\u00e9"]}` + "\r\n"),
	}
	for want, s := range map[string]Source{
		`|t0|a:b\`:             {},
		`acme|t0|paid`:         {Key: []string{"routing_key"}, Tenant: "header:org"},
		`|t0|9007199254740993`: keyed("/id"),
		`|t0|é`:                keyed("/a~1b/0"),
		`|t0|hex:ff00`:         keyed("header:raw"),
		`|t0|a\:b\\:true:paid`: keyed("message_id", "/ok", "routing_key"),
	} {
		if got := routesOf(m, s); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDifferentPartsMakeDifferentKeys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		part := rapid.StringMatching(`[a:\\]{1,3}`)
		a, b, c, d := part.Draw(t, "a"), part.Draw(t, "b"), part.Draw(t, "c"), part.Draw(t, "d")
		joined := func(first, second string) string {
			return routesOf(Message{MessageID: first, RoutingKey: second}, keyed("message_id", "routing_key"))
		}
		if joined(a+b, c) == joined(a, b+c) || joined(a+":"+b, c) == joined(a, b+":"+c) || (joined(a, b) == joined(c, d)) != (a == c && b == d) {
			t.Fatal("two messages share a key")
		}
	})
}

func TestRouting(t *testing.T) {
	when := func(selector, value string) Source { return Source{When: map[string]string{selector: value}} }
	paid, ignoring := when("/kind", "paid"), Source{When: map[string]string{"/kind": "paid"}, IgnoreUnmatched: true}
	for _, c := range []struct {
		body    string
		sources []Source
		want    string
	}{
		{`{"kind":"paid"}`, []Source{paid, {}, when("message_id", "m")}, "|t0|m, |t2|m"},
		{`{"kind":"sent"}`, []Source{paid, {}}, "|t1|m"},
		{`{"kind":"sent"}`, []Source{paid}, "failed: no handler matches"},
		{`{"kind":"sent"}`, []Source{ignoring}, ""},
		{`{"kind":`, []Source{ignoring}, "failed: no handler matches the message, whose body is not JSON"},
		{`{}`, []Source{when("header:absent", "")}, "failed: no handler matches"},
		{`{"id":null}`, []Source{keyed("/id")}, "failed: the message has no key"},
		{`{"id":{}}`, []Source{keyed("/id")}, "failed: the message has no key"},
		{`{"id":""}`, []Source{keyed("message_id", "/id")}, "failed: the message has no key"},
		{`{"id":1,"id":2}`, []Source{keyed("/id")}, "failed: the message has no key"},
		{`{}`, []Source{{Tenant: "/org"}}, "failed: the message has no tenant"},
		{`{}`, []Source{keyed("id")}, `refused: "id" selects nothing`},
		{`{}`, []Source{{}, {}}, `refused: "t0" takes every message`},
	} {
		got := routesOf(Message{MessageID: "m", Body: []byte(c.body)}, c.sources...)
		if whole := !strings.Contains(c.want, ": "); !strings.HasPrefix(got, c.want) || whole && got != c.want {
			t.Errorf("%s with %+v: got %q, want %q", c.body, c.sources, got, c.want)
		}
	}
}
