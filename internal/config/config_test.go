package config_test

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/sqltext"
)

const everything = `
database = "data/ledger.db"
broker = ["amqp://u:${PASSWORD}@one/", "amqp://two/"]
listen = "localhost:9"
namespace = "books"
max_payload = "2MiB"
shutdown_grace = "3s"
setup = ["""
SELECT
'${PASSWORD}'"""]

[handlers.credit]
schema = "credit.json"
max_attempts = 3
concurrency = 4
backoff = "5s"
timeout = "6s"
retry_for = "7h"
on_failure = "notify"
fields = { amount = "/data/amount" }
compare = ["/data"]

[handlers.credit.consume]
queue = "payments"
key = ["/id", "header:source"]
tenant = "routing_key"
when = { "/a" = "x", "/b" = 1_000, "/c" = +0.100_000_000_000_000_000_010, "/d" = false }
bindings = [{ exchange = "events", routing_key = "paid.#" }]
ignore_unmatched = true

[[handlers.credit.sql]]
run = "SELECT '${PASSWORD}'"
[[handlers.credit.sql]]
run = "DELETE FROM holds"
rows = 0

[handlers.notify.webhook]
url = "https://example.com/hook"
secret = "${PASSWORD}"
`

func load(t *testing.T, flags config.Flags) *config.Config {
	t.Helper()
	cfg, err := config.Load(flags)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func expect(t *testing.T, want string, got ...any) {
	t.Helper()
	if text := strings.TrimSpace(fmt.Sprintln(got...)); text != want {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

func TestEveryKeyIsRead(t *testing.T) {
	t.Setenv("PASSWORD", "p$1")
	file := servetest.File(t, everything)
	cfg, dir := load(t, config.Flags{File: file}), filepath.Dir(file)
	expect(t, filepath.Join(dir, "data", "ledger.db")+" [amqp://u:p$1@one/ amqp://two/] localhost:9 books 2097152 3s [SELECT\n'${PASSWORD}']",
		cfg.Database.Source, cfg.Brokers, cfg.Listen, cfg.Namespace, cfg.MaxPayload, cfg.ShutdownGrace, cfg.Setup)
	notify, h := cfg.Handlers[0], cfg.Handlers[1]
	expect(t, "https://example.com/hook p$1 65536", notify.Webhook.URL, notify.Webhook.Secret.Value, notify.Webhook.MaxResponse)
	expect(t, filepath.Join(dir, "credit.json")+" 3 4 5s 6s 7h0m0s notify /data/amount [/data]",
		h.Schema.Value, h.MaxAttempts, h.Concurrency, h.Backoff, h.Timeout, h.RetryFor, h.OnFailure, h.Fields["amount"].Value, h.Compare)
	s := h.Consume[0].Value
	expect(t, "payments [/id header:source] routing_key map[/a:x /b:1000 /c:0.10000000000000000001 /d:false] [{events paid.#}] true",
		s.Queue, s.Key, s.Tenant, s.When, s.Bindings, s.IgnoreUnmatched)
	expect(t, "SELECT '${PASSWORD}' <nil> 0 34", h.SQL[0].Run.Value, h.SQL[0].Rows, *h.SQL[1].Rows, h.SQL[1].Run.At.Line)
}

func TestHowTheFileIsSavedChangesNothing(t *testing.T) {
	t.Setenv("PASSWORD", "p")
	file := servetest.File(t, everything)
	clean, windows := load(t, config.Flags{File: file}), strings.ReplaceAll(everything, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, text := range []string{"\uFEFF" + windows, wide} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := load(t, config.Flags{File: file}); !reflect.DeepEqual(got, clean) {
			t.Errorf("%+v\n%+v", got, clean)
		}
	}
}

func TestAFlagBeatsTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	t.Setenv("ONCEWARD_CONFIG", servetest.File(t, `database = "${NOT_SET}"`+"\n"+`broker = "${NOT_SET}"`))
	t.Setenv("ONCEWARD_DATABASE", "env.db")
	t.Setenv("ONCEWARD_BROKER", "amqp://u:a,b@one/, amqps://two/")
	cfg := load(t, config.Flags{})
	expect(t, "env.db [amqp://u:a,b@one/ amqps://two/] 127.0.0.1:8080 onceward", cfg.Database.Source, cfg.Brokers, cfg.Listen, cfg.Namespace)

	t.Setenv("ONCEWARD_LISTEN", "127.0.0.1:1")
	cfg = load(t, config.Flags{Database: "postgresql://h/d", Broker: "amqp://flag/", Listen: "[::1]:0"})
	expect(t, "true [amqp://flag/] [::1]:0", cfg.Database.Dialect == sqltext.Postgres, cfg.Brokers, cfg.Listen)
}

func TestOnlyTheDefaultFileMayBeMissing(t *testing.T) {
	t.Chdir(t.TempDir())
	load(t, config.Flags{Database: "a.db"})
	for want, flags := range map[string]config.Flags{
		"there is no onceward.toml": {},
		"other.toml":                {File: "other.toml", Database: "a.db"},
		"names no database":         {File: servetest.File(t, "")},
		"--listen":                  {Database: "a.db", Listen: "0.0.0.0:80"},
	} {
		_, err := config.Load(flags)
		servetest.Contains(t, fmt.Sprint(err), want)
	}
}

func TestAMistakeNamesItsLineAndKeyAndNoSecret(t *testing.T) {
	const h = "[handlers.a]\nsql.run = 'SELECT 1'\n"
	for _, c := range []struct{ text, want string }{
		{"\ndatabse = 'x'", "line 2: databse: unknown key; the keys here are"},
		{"# é\nlisten =\u00a0'x'", "line 2, column 9: U+00A0 cannot stand here"},
		{"broker = “hush”", "line 1, column 10: U+201C '“' cannot stand here"},
		{"Listen = 'x'", "line 1: Listen: unknown key"},
		{"broker = 'amqp://u:hush@h/\nlisten = 1", "line 1, column"},
		{"listen = 'a'\nlisten = 'b'", "line 2, column"},
		{"database = 'mysql://u:hush@h/d'", "line 1: database: must be a postgres:// URL"},
		{"database = 'host=h password=hush'", "line 1: database: must be a postgres:// URL"},
		{"database = '${NOT_SET}'", "line 1: database: the environment variable NOT_SET is not set"},
		{"broker = [\n'amqp://h/',\n'u:hush@h']", "line 3: broker[2]: must be an amqp://"},
		{"broker = 'amqp://h/'\n[broker_tls]", "line 1: broker: must be an amqps:// URL"},
		{"broker_tls.ca = 'onceward.toml'", "line 1: broker_tls.ca: the file holds no PEM certificate"},
		{"broker_tls.certificate = 'onceward.toml'", "broker_tls.key: is missing"},
		{"broker_tls.key = '-----BEGIN hush'", "broker_tls.key: must be the path"},
		{"listen = ':8080'", "line 1: listen: \":8080\" is not a loopback address"},
		{"listen = '127.0.0.1'", "line 1: listen: \"127.0.0.1\" is not a host and a port"},
		{"log_level = 'loud'", "line 1: log_level: must be one of debug, info"},
		{"hosts = 'https://a'", "line 1: hosts: host 1 must be a bare name"},
		{"tls.certificate = 'onceward.toml'", "line 1: tls.key: is missing"},
		{"tokens = {secret = 'hush', role = 'submit'}", "line 1: tokens: its secret is shorter"},
		{"[[tokens]]\nsecret = 'hush-hush-hush-hush'", "line 1: tokens[1].role: is missing"},
		{"[[tokens]]\nsecret = 'hush-hush-hush-hush'\nrole = 'admin'", "line 3: tokens[1].role: must be one of submit, operate"},
		{"[[tokens]]\nsecret = 'hush-hush-hush-hush'\nrole = 'submit'\ntenant = ''", "line 4: tokens[1].tenant: must not be empty"},
		{strings.Repeat("[[tokens]]\nsecret = 'hush-hush-hush-hush'\nrole = 'submit'\n", 2), "tokens: token 2: its secret is also"},
		{"tokens = []\nlisten = ':80'", "line 2: listen: \":80\" is not a loopback address, so it needs access tokens"},
		{h + "rate = 5", "line 3: handlers.a.rate: must be runs and a period"},
		{h + "rate = '5/0s'", "line 3: handlers.a.rate: must be runs and a period"},
		{h + "keep_keys = '999999d'", "line 3: handlers.a.keep_keys: must be a duration"},
		{h + "consume = {queue = 'q', priority = 3}", "line 3: handlers.a.consume.priority: must be from -2 to 2"},
		{h + "schedule.cron = '61 * * * *'", "line 3: handlers.a.schedule: "},
		{h + "schedule = {every = '1m', payload = 'text'}", "line 3: handlers.a.schedule.payload: must be a table, or a string that holds JSON"},
		{h + "schedule = {every = '1m', payload.on = 2030-01-01}", "line 3: handlers.a.schedule.payload.on: must be a string"},
		{"namespace = 'A-b'", "line 1: namespace:"},
		{"max_payload = -1", "line 1: max_payload: must be a size"},
		{"handlers = 1", "line 1: handlers: must be a table"},
		{"\n[handlers.a]", "line 2: handlers.a: the handler would complete its jobs with no effect"},
		{h + "backoff = 5", "line 3: handlers.a.backoff: must be a duration"},
		{h + "timeout = '0s'", "line 3: handlers.a.timeout: must be a duration"},
		{h + "max_attempts = 0", "line 3: handlers.a.max_attempts: must be from 1"},
		{h + "concurrency = '4'", "line 3: handlers.a.concurrency: must be a whole number"},
		{h + "compare = ['data']", "line 3: handlers.a.compare[1]: \"data\" is not a JSON Pointer"},
		{h + "on_failure = 'b'", "line 3: handlers.a.on_failure: there is no handler"},
		{h + "on_failure = 'a'", "line 3: handlers.a.on_failure: the handlers that follow a failure form a loop"},
		{h + "webhook.url = 'http://h/'", "line 3: handlers.a.webhook: a handler has sql or a webhook"},
		{h + "[handlers.a.consume]\nkey = '/id'", "line 3: handlers.a.consume.queue: is missing"},
		{h + "[handlers.a.consume]\nqueue = 'q'\nkey = 'id'", "line 5: handlers.a.consume.key: \"id\" selects nothing"},
		{h + "consume = {queue = 'q', when = {'/t' = [1]}}", `line 3: handlers.a.consume.when."/t": must be a string, a number`},
		{h + "[[handlers.a.publish]]\nexchange = 'x'\n[[handlers.a.publish]]", "line 5: handlers.a.publish[2].routing_key: must name a queue"},
		{"[[handlers.a.sql]]\nrun = 'x'\n[[handlers.a.sql]]\nrun = 'x'\nrow = 1", "line 5: handlers.a.sql[2].row: unknown key"},
		{"[handlers.a.webhook]\nurl = 'http://u:hush/@h/'", "line 2: handlers.a.webhook.url: must be an http"},
		{"[handlers.a.webhook]\nurl = 'http://h/'\nsecret = ''", "line 3: handlers.a.webhook.secret: must not be empty"},
		{"[handlers.a.webhook]\nurl = 'http://h/'\nheaders.idempotency-key = 'x'", "line 3: handlers.a.webhook.headers.idempotency-key"},
		{"[handlers.a.webhook]\nurl = 'http://h/'\nheaders.x = \"hush\\n\"", "line 3: handlers.a.webhook.headers.x: must not hold a line break"},
	} {
		_, err := config.Load(config.Flags{File: servetest.File(t, c.text)})
		if text := fmt.Sprint(err); !strings.Contains(text, c.want) || strings.Contains(text, "hush") {
			t.Errorf("%q gave\n%s\nwant %s", c.text, text, c.want)
		}
	}
}

func TestAnUnknownKeyIsFoundOnAnyLine(t *testing.T) {
	t.Setenv("PASSWORD", "p")
	lines := strings.Split(everything, "\n")
	rapid.Check(t, func(rt *rapid.T) {
		at := rapid.IntRange(10, len(lines)).Draw(rt, "line")
		newline := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(rt, "newline")
		text := strings.Join(slices.Insert(slices.Clone(lines), at, "stray = 1"), newline)
		_, err := config.Load(config.Flags{File: servetest.File(t, text)})
		servetest.Contains(t, fmt.Sprint(err), fmt.Sprintf("line %d: ", at+1), "stray: unknown key")
	})
}

func TestBrokerTLSFilesAreRelativeToTheFile(t *testing.T) {
	server := httptest.NewTLSServer(nil) // for its certificate
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	encode := func(kind string, der []byte) string {
		return "\uFEFF" + strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", "\r\n")
	}
	file := servetest.File(t, `broker_tls = { ca = "c.pem", certificate = "c.pem", key = "k.pem" }`,
		"c.pem", encode("CERTIFICATE", server.Certificate().Raw), "k.pem", encode("PRIVATE KEY", key))
	settings := load(t, config.Flags{File: file, Database: "a.db"}).BrokerTLS
	if _, err := settings.Certificates[0].Leaf.Verify(x509.VerifyOptions{Roots: settings.RootCAs}); err != nil {
		t.Error(err)
	}
}

func TestLimitsSchedulesAndRetentionAreRead(t *testing.T) {
	cfg := load(t, config.Flags{Database: "a.db", File: servetest.File(t, `
no_migrate = true
log_format = "json"
log_level = "warn"
[handlers.a]
max_running = 2
rate = "20/m"
keep_payloads = "1.5d"
keep_keys = "30d12h"
keep_messages = true
consume = { queue = "q", order_key = "/account", priority = -1 }
publish = { routing_key = "r", order_key = "/account" }
schedule = [
  { name = "n", cron = "0 3 * * *", zone = "Europe/Paris", catch_up = true, tenant = "t", payload = { a = [0.100000000000000000001, "x", true], b = [] } },
  { every = "1d" },
]`)})
	h := cfg.Handlers[0]
	expect(t, "true true WARN 2 20 1m0s 36h0m0s 732h0m0s true /account -1 /account", cfg.NoMigrate, cfg.LogJSON, cfg.LogLevel, h.MaxRunning,
		h.Rate, h.RatePer, h.KeepPayloads, h.KeepKeys, h.KeepMessages, h.Consume[0].Value.OrderKey, h.Consume[0].Value.Priority, h.Publish[0].OrderKey)
	expect(t, `{n 0 3 * * * Europe/Paris 0s true t} {"a":[0.100000000000000000001,"x",true],"b":[]} 24h0m0s {}`,
		h.Schedules[0].Schedule, string(h.Schedules[0].Payload), h.Schedules[1].Schedule.Every, string(h.Schedules[1].Payload))
}

func TestOfflineExcusesOnlyWhatServeAloneUses(t *testing.T) {
	const text = `
broker = "amqp://u:${NOT_SET}@h/"
tokens = { secret = "${NOT_SET}", role = "submit" }
listen = ":80"
[handlers."a.b"]
webhook = { url = "http://h/", secret = "${NOT_SET}" }
`
	cfg := load(t, config.Flags{File: servetest.File(t, text), Database: "a.db", Offline: true})
	if len(cfg.Excused) != 3 || cfg.Brokers != nil || slices.ContainsFunc(cfg.Excused, func(err error) bool { return !errors.Is(err, config.ErrUnset) }) {
		t.Errorf("excused %v, with the brokers %v", cfg.Excused, cfg.Brokers)
	}
	for _, key := range []string{"formerly", "unrelated_to", "schema", "compare", "keep_keys", "stray"} {
		_, err := config.Load(config.Flags{File: servetest.File(t, text+key+" = [1]"), Database: "a.db", Offline: true})
		servetest.Contains(t, fmt.Sprint(err), "line 7: ", key)
	}
}
