package declared_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/service/servetest"
)

func TestMistakesStopTheStartAndNameTheirLine(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a schema was fetched") }))
	defer web.Close()
	const sql = "\nsql.run = 'SELECT 1'"
	for text, want := range map[string][]string{
		"sql.run = 'COMMIT'":                                          {"line 2: handlers.a.sql.run"},
		"sql.run = 'SELECT 1; SELECT 2'":                              {"line 2: handlers.a.sql.run"},
		"sql.run = 'SELECT $1'":                                       {"line 2: handlers.a.sql.run", "use @name"},
		"sql.run = ''":                                                {"line 2: handlers.a.sql.run"},
		"fields.job_key = '/id'" + sql:                                {"line 2: handlers.a.fields.job_key", "the job's own"},
		"schema = 'absent.json'" + sql:                                {"line 2: handlers.a.schema", "absent.json"},
		"schema = 'invalid.json'" + sql:                               {"line 2: handlers.a.schema", "/type"},
		"schema = 'remote.json'" + sql:                                {"line 2: handlers.a.schema", "never loaded from the network"},
		sql + "\n[handlers.'no spaces']" + sql:                        {`line 4: handlers."no spaces"`, "cannot name a job type"},
		"webhook = {url = '" + web.URL + "', secret = 'not base64!'}": {"line 2: handlers.a.webhook.secret", "base64"},
		"consume.queue = 'q'" + sql + "\n[handlers.b]\nconsume.queue = 'q'" + sql: {"line 5: handlers.b.consume", "takes every message"},
	} {
		file := servetest.File(t, "[handlers.a]\n"+text, "invalid.json", `{"type": 5}`, "remote.json", `{"$ref": "`+web.URL+`/s.json"}`)
		broker := strings.Replace(web.URL, "http", "amqp", 1) // never dialled
		err := servetest.Launch(t, servetest.Options{File: file, Database: servetest.SQLite(t), Broker: broker}).Ready()
		servetest.Contains(t, fmt.Sprint(err), want...)
		if strings.Contains(fmt.Sprint(err), "not base64!") {
			t.Errorf("the secret is in %q", err)
		}
	}
}

func TestASchemaJudgesNumbersExactlyAndNamesThePlace(t *testing.T) {
	t.Parallel()
	file := servetest.File(t, "[handlers.a]\nschema = 'a #1.json'\nsql.run = 'SELECT 1'",
		"a #1.json", "\uFEFF{\r\n"+`"required": ["n"], "properties": {"n": {"$ref": "n.json"}, "cents": {"items": {"multipleOf": 0.01}}}}`,
		"n.json", "\uFEFF"+`{"type": "integer", "maximum": 9007199254740992}`)
	s := servetest.Start(t, servetest.Options{File: file, Database: servetest.SQLite(t)})
	for payload, want := range map[string]string{
		`{"n": 9007199254740992, "cents": [19.99, 0.07, null, true, "x", {}]}`: "",
		`{"n": 1e2}`:                    "",
		`{"n": 9007199254740993}`:       `at \"/n\": maximum: got 9007199254740993, want at most 9007199254740992`,
		`{"n": 1.0000000000000000001}`:  `at \"/n\": got number, want integer`,
		`{"n": 1e999999999}`:            `at \"/n\": the number has more than 1000 digits`,
		`{"n": 1, "cents": [1, 0.015]}`: `at \"/cents/1\": multipleOf: got 0.015`,
		`{}`:                            `at the top level: missing property 'n'`,
		`{"n": 1, "cents": [` + strings.Repeat("0.001,", 99) + `0.001]}`: "and 95 more",
	} {
		a := s.Submit("a", fmt.Sprintf("%.40s", payload), payload)
		if (a.Code == http.StatusAccepted) != (want == "") || want != "" && a.Code != http.StatusUnprocessableEntity {
			t.Errorf("%.80s: %d %s", payload, a.Code, a.Body)
		}
		servetest.Contains(t, a.Body, want)
	}
}
