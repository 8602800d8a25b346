package service_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
)

const token = "tokens = { secret = 'sixteen-characters', role = 'operate' }\n"

func TestTLSAndTokensCoverAWorkersRoutes(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	s := servetest.Start(t, servetest.Options{Database: servetest.SQLite(t), Roles: "worker", File: servetest.File(t,
		token+"tls = { certificate = 'c.pem', key = 'k.pem' }", "c.pem", encode("CERTIFICATE", donor.Certificate().Raw), "k.pem", encode("PRIVATE KEY", key))})
	for _, c := range []struct {
		path, secret string
		code         int
	}{{"/readyz", "", 200}, {"/metrics", "", 401}, {"/metrics", "sixteen-characters", 200}, {"/", "sixteen-characters", 404}} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+c.path, nil)
		request.Header.Set("Authorization", "Bearer "+c.secret)
		response, err := donor.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if _ = response.Body.Close(); response.StatusCode != c.code || response.TLS == nil {
			t.Errorf("%s: %s, want %d over TLS", request.URL, response.Status, c.code)
		}
	}
}

func TestListeningBeyondLoopbackWithoutTLSIsWarnedOf(t *testing.T) {
	t.Parallel()
	for address, want := range map[string]bool{"127.0.0.1:0": false, ":0": true} {
		s := servetest.Start(t, servetest.Options{
			Database: servetest.SQLite(t), Roles: "api", File: servetest.File(t, token), Edit: func(cfg *config.Config) { cfg.Listen = address },
		})
		if strings.Contains(s.Log(), "unencrypted") != want {
			t.Errorf("on %s: %s", address, s.Log())
		}
	}
}

func TestNoMigrateOnlyChecksTheSchema(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		checking := servetest.Options{Database: db, File: servetest.File(t, "no_migrate = true\nsetup = 'DROP TABLE notes'")}
		servetest.Contains(t, fmt.Sprint(servetest.Launch(t, checking).Ready()), "migrat")
		servetest.Start(t, servetest.Options{Database: db, File: servetest.File(t, note), Roles: "api"})
		expect(t, servetest.Start(t, checking).Get("/readyz"), 200)
		db.Expect(t, "SELECT count(*) FROM notes", "0")
	})
}

func TestTheDocumentedGrantsSufficeWithoutDDL(t *testing.T) {
	t.Parallel()
	owner, role := servetest.Database(testenv.Postgres(t)), testenv.Name(t)
	// The two roles have different search paths.
	qualified := strings.ReplaceAll(note, " notes", " public.notes")
	_ = servetest.Start(t, servetest.Options{Database: owner, File: servetest.File(t, qualified), Roles: "api"}).Stop()
	owner.Rows(t, fmt.Sprintf(`DO $$ BEGIN
		CREATE ROLE %[1]s LOGIN PASSWORD 'p';
		GRANT USAGE ON SCHEMA onceward TO %[1]s;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA onceward TO %[1]s;
		GRANT USAGE ON ALL SEQUENCES IN SCHEMA onceward TO %[1]s;
		GRANT INSERT ON public.notes TO %[1]s;
	END $$`, role))
	defer owner.Rows(t, fmt.Sprintf("DO $$ BEGIN DROP OWNED BY %[1]s; DROP ROLE %[1]s; END $$", role))
	limited, _ := url.Parse(string(owner))
	limited.User = url.UserPassword(role, "p")
	s := servetest.Start(t, servetest.Options{
		Database: servetest.Database(limited.String()), File: servetest.File(t, "no_migrate = true"+qualified+"publish.routing_key = 'q'\nmax_running = 1"),
	})
	done := s.Do("POST", "/api/v1/jobs", `{"type": "note", "payload": 1, "order_key": "o"}`, "Idempotency-Key: k", "Prefer: wait=60")
	servetest.Contains(t, done.Body+s.Get("/metrics").Body, `"status":"completed"`, "onceward_outbox_events 1")
	if err := s.Stop(); err != nil || strings.Contains(s.Log(), "denied") {
		t.Error(err, s.Log())
	}
}

func TestSchedulesLimitsAndEventOrderComeFromTheFile(t *testing.T) {
	t.Parallel()
	db := servetest.SQLite(t)
	launch := func(settings string) *servetest.Server {
		return servetest.Launch(t, servetest.Options{Database: db, File: servetest.File(t, note+settings)})
	}
	for settings, want := range map[string]string{
		"keep_keys = '1h'": "would forget keys", "keep_messages = true": "must say for how long",
		"schedule = [{every = '1h'}, {every = '2h'}]": "handlers.note.schedule[2]: ",
	} {
		servetest.Contains(t, fmt.Sprint(launch(settings).Ready()), want)
	}
	s := launch(`max_running = 37
rate = "41/s"
publish = { routing_key = "q", order_key = "/account" }
schedule = { name = "heartbeat", every = "1s", tenant = "t", payload.account = 7 }`)
	if err := s.Ready(); err != nil {
		t.Fatal(err)
	}
	if tick := s.Await("tenant=t&status=completed&limit=1", nil); !strings.HasPrefix(tick.Key, "heartbeat@") || string(tick.Payload) != `{"account":7}` {
		t.Errorf("the tick is %+v", tick)
	}
	servetest.Contains(t, s.Run("note", "k", "{}").Body, `"status":"failed"`, "at /account for the event's order key")
	s.Run("note", "same", `{"account": 7.0}`)
	servetest.Contains(t, s.Get("/").Body, "37 at a time", "41 per", "every 1")
	// With no broker the first event stays, and every later one waits for it.
	events, err := s.App.Outbox(t.Context(), 0, 100)
	if err != nil || len(events) < 2 || events[0].NextAt.IsZero() || !events[len(events)-1].NextAt.IsZero() {
		t.Errorf("the outbox has %+v, %v", events, err)
	}
}
