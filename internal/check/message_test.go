package check

import (
	"bytes"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/onceward/onceward/internal/jsondoc"
)

func TestKeyGoesIntoBodyAndHeaders(t *testing.T) {
	m := Message{Body: []byte("\uFEFF" + `{"id": "{{key}}"}`), Headers: map[string]string{"event": "pay-{{key}}"}}
	p := m.publishing("k", m.Body)
	if string(p.Body) != `{"id": "k"}` || p.Headers["event"] != "pay-k" || p.MessageId != "k" || p.ContentType != "application/json" {
		t.Fatalf("%+v", p)
	}
}

func TestOtherPayloadIsValidAndMeansSomethingElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		body := fmt.Appendf(nil, `{"a": [1], "n": %d, "s": "9"}`+"\r\n", rapid.Int64().Draw(t, "n"))
		other := Message{Body: body}.other()
		if jsondoc.Check(other) != nil || bytes.Equal(jsondoc.Fingerprint(body, nil), jsondoc.Fingerprint(other, nil)) {
			t.Fatalf("%s became %s", body, other)
		}
	})
	if other := (Message{Body: []byte("7 apples")}).other(); string(other) != "7 apples\n" {
		t.Fatalf("%q", other)
	}
}

func TestSecretsAreHiddenWhereverTheyCameFrom(t *testing.T) {
	t.Setenv("BILLING_TOKEN", "from-env")
	c := Config{
		Broker: "amqp://u:p%40ss@localhost/", Database: "postgres://localhost/db?password=from-query",
		CountCommand: "PGPASSWORD='from-count' psql", Command: []string{"run", "--db-password", "from-flag", "--queue", "plain"},
	}
	got := newRedactor(c.settings())("p@ss p%40ss from-query from-count from-flag from-env plain")
	if got != "xxxxx xxxxx xxxxx xxxxx xxxxx xxxxx plain" {
		t.Fatal(got)
	}
}

func TestTheCommandLineCanBePastedAndHoldsNoSecret(t *testing.T) {
	c := Config{Message: Message{Headers: map[string]string{"X-Api-Key": "it's-hidden"}}}
	got := commandLine([]string{"check", "--header", "X-Api-Key=it's-hidden", "--count", "op = 'a'", "--", "./run", ""}, newRedactor(c.settings()))
	if want := `check --header 'X-Api-Key=xxxxx' --count 'op = '\''a'\''' -- ./run ''`; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}
