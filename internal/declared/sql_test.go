package declared_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
)

// columns declares, for each column type, a handler of that name which stores @parameter in it.
func columns(parameter string, types ...string) string {
	var setup, handlers strings.Builder
	for _, typ := range types {
		fmt.Fprintf(&setup, "'CREATE TABLE t_%s (op text, v %[1]s)',", typ)
		fmt.Fprintf(&handlers, "[handlers.%s]\nmax_attempts = 1\nsql.run = 'INSERT INTO t_%[1]s VALUES (@job_key, @%s)'\n", typ, parameter)
	}
	return "setup = [" + setup.String() + "]\n" + handlers.String()
}

// expectStored checks a column's value, or, where want begins with "!", the job's error.
func expectStored(t *testing.T, db servetest.Database, j servetest.Job, want string) {
	t.Helper()
	query := fmt.Sprintf("SELECT v FROM t_%s WHERE op = '%s'", j.Type, j.Key)
	if cause, fails := strings.CutPrefix(want, "!"); fails {
		servetest.Contains(t, j.Error, cause)
		want = ""
	} else if j.Status != "completed" {
		t.Errorf("%+v", j)
	}
	db.Expect(t, query, want)
}

func TestValuesArriveExact(t *testing.T) {
	const long = "123456789012345678901234567890.000000000000000001"
	cases := []struct{ column, json, postgres, sqlite string }{
		{column: "bigint", json: "9007199254740993", postgres: "9007199254740993"},
		{column: "bigint", json: "9.007199254740993e15", postgres: "9007199254740993"},
		{column: "bigint", json: "-9223372036854775808", postgres: "-9223372036854775808"},
		{column: "bigint", json: "100.00", postgres: "100"},
		{column: "bigint", json: "null", postgres: "NULL"},
		{"bigint", "1.5", "!invalid input syntax for type bigint", "1.5"},
		{"bigint", "9223372036854775808", "!out of range", "9.223372036854776e+18"},
		{column: "bigint", json: "1e5000", postgres: "!cannot bind @v to /v: the number has more than 1000 digits"},
		{column: "numeric", json: "19.99", postgres: "19.99"},
		{"numeric", long, long, "1.2345678901234568e+29"},
		{column: "text", json: long, postgres: long},
		{column: "text", json: "18446744073709551617", postgres: "18446744073709551617"},
		{column: "text", json: "1E2", postgres: "100"},
		{column: "text", json: "-0", postgres: "0"},
		{"text", "true", "true", "1"},
		{"boolean", "false", "false", "0"},
		{column: "text", json: `"'); DROP TABLE t_text; -- @job_id \\x41 \u00e9"`, postgres: `'); DROP TABLE t_text; -- @job_id \x41 é`},
		{"text", `"a\u0000b"`, `!cannot bind @v to /v: the string holds \u0000`, "a\x00b"},
		{column: "text", json: `[1.10, {"a": 9007199254740993}]`, postgres: `[1.10, {"a": 9007199254740993}]`},
		{column: "jsonb", json: `{"a": "x\"y", "b": 9007199254740993}`, postgres: `{"a": "x\"y", "b": 9007199254740993}`},
		{column: "bytea", json: `"\\x41\\\\"`, postgres: `\x41\\`},
	}
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		file := servetest.File(t, columns("v", "bigint", "numeric", "text", "boolean", "jsonb", "bytea"))
		s := servetest.Start(t, servetest.Options{File: file, Database: db})
		for i, c := range cases {
			want := c.postgres
			if !db.Postgres() && c.sqlite != "" {
				want = c.sqlite
			}
			expectStored(t, db, s.Run(c.column, fmt.Sprint(i), `{"v": `+c.json+`}`).Job, want)
		}
	})
}

func TestAStrictSQLiteTableRefusesWhatItWouldRound(t *testing.T) {
	t.Parallel()
	db := servetest.SQLite(t)
	text := strings.Replace(columns("v", "integer"), "v integer)", "v integer) STRICT", 1)
	s := servetest.Start(t, servetest.Options{File: servetest.File(t, text), Database: db})
	for json, want := range map[string]string{"1e2": "100", "1.5": "!cannot store", "9223372036854775808": "!cannot store"} {
		expectStored(t, db, s.Run("integer", json, `{"v": `+json+`}`).Job, want)
	}
}

func TestAnyBodyBindsAsThePayload(t *testing.T) {
	const binary, document = "\x00\xff\\x", `{"a": "x\\y\"z"}`
	cases := []struct{ column, body, postgres, sqlite string }{
		{"bytea", binary, binary, binary},
		{"bytea", document, document, document},
		{"bytea", "", "", ""},
		{"text", "plain \\ text", "plain \\ text", "plain \\ text"},
		{"text", binary, "!invalid byte sequence", binary},
		{"jsonb", document, document, document},
		{"jsonb", "\uFEFF" + document, document, document},
		{"jsonb", binary, "!invalid byte sequence", binary},
	}
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		b, types := servetest.Dial(t), []string{"bytea", "text", "jsonb"}
		queue, text := b.Queue(), columns("job_payload", types...)
		for _, typ := range types {
			text += fmt.Sprintf("[handlers.%s.consume]\nqueue = %q\nwhen = {'header:column' = %[1]q}\n", typ, queue)
		}
		s := b.Start(servetest.Options{File: servetest.File(t, text), Database: db}, types...)
		for i, c := range cases {
			b.Send("", queue, amqp.Publishing{MessageId: fmt.Sprint(i), Headers: amqp.Table{"column": c.column}, Body: []byte(c.body)})
		}
		for i, c := range cases {
			j := s.Await(fmt.Sprint("key=", i), func(j servetest.Job) bool { return j.Status != "pending" })
			expectStored(t, db, j, map[bool]string{true: c.postgres, false: c.sqlite}[db.Postgres()])
		}
		if !db.Postgres() {
			db.Expect(t, "SELECT typeof(v) FROM t_bytea ORDER BY op", "blob text text")
		}
	})
}

func TestParametersComeFromTheJobThenFieldsThenThePayload(t *testing.T) {
	t.Parallel()
	db := servetest.SQLite(t)
	s := servetest.Start(t, servetest.Options{Database: db, File: servetest.File(t, `
setup = "CREATE TABLE seen (v)"
[handlers.note]
fields = { amount = "/data/amount", unused = "/nowhere" }
sql.run = "INSERT INTO seen VALUES (@job_id), (@job_key), ('[' || @job_tenant || ']'), (@amount), (@job_title), ('@amount ${HOME}')"
`)})
	j := s.Run("note", "k", `{"job_id": 1, "job_key": 2, "job_tenant": 3, "job_title": "t", "amount": 4, "data": {"amount": 5}}`)
	db.Expect(t, "SELECT v FROM seen", j.ID+" k [] 5 t @amount ${HOME}")

	j = s.Run("note", "bare", `{"amount": 4, "job_title": "t"}`)
	if j.Status != "failed" || j.Attempts != 1 {
		t.Errorf("a missing field must fail the job at once: %s", j.Body)
	}
	servetest.Contains(t, j.Error, "@amount", "/data/amount", "missing")
}

func TestConsumeAndPublishSettingsReachTheBroker(t *testing.T) {
	t.Parallel()
	b := servetest.Dial(t)
	in, out, db := b.Queue(), b.Queue(), servetest.SQLite(t)
	s := b.Start(servetest.Options{Database: db, File: servetest.File(t, fmt.Sprintf(`
[handlers.relay.consume]
queue = %[1]q
tenant = "/shop"
when = { "/version" = 2, "/rate" = 1.50, "/live" = true }
bindings = [{ exchange = "amq.direct", routing_key = %[1]q }]
ignore_unmatched = true
[[handlers.relay.publish]]
exchange = "amq.direct"
routing_key = "nobody.%[2]s"
drop_unroutable = true
[[handlers.relay.publish]]
routing_key = %[2]q
[[handlers.relay.publish]]
routing_key = %[2]q
body = "done"
content_type = "text/plain"
headers = { version = 2 }
`, in, out))}, "relay")
	const body = `{"shop": "a", "version": 2.0, "rate": 15e-1, "live": true}`
	b.Send("", in, amqp.Publishing{MessageId: "other", Body: []byte(`{"shop": "a", "version": 1}`)})
	// Nothing tells when the binding is made, and repeats are harmless.
	testenv.Eventually(t, "a job of the tenant", func() bool {
		b.Send("amq.direct", in, amqp.Publishing{MessageId: "m", ContentType: "application/x+json", Body: []byte(body)})
		return len(s.Get("/api/v1/jobs?tenant=a").Jobs) == 1
	})
	got := map[string]string{}
	for range 2 {
		event := b.Receive(out)
		got[event.ContentType] = fmt.Sprintf("%s %v", event.Body, event.Headers["version"])
	}
	if got["application/x+json"] != body+" <nil>" || got["text/plain"] != "done 2" {
		t.Errorf("the events were %q", got)
	}
	testenv.Eventually(t, "an empty outbox", func() bool { return db.Rows(t, "SELECT count(*) FROM onceward_outbox") == "0" })
	db.Expect(t, "SELECT status FROM onceward_jobs", "completed")
}
