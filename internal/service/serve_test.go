package service_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/faultnet"
	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
)

const note = `
setup = "CREATE TABLE IF NOT EXISTS notes (op text)"
[handlers.note]
sql.run = "INSERT INTO notes VALUES (@job_key)"
`

func expect(t *testing.T, a servetest.Answer, code int) {
	t.Helper()
	if a.Code != code || code == http.StatusServiceUnavailable && a.Header.Get("Retry-After") == "" || strings.Contains(a.Body, "127.0.0.1") {
		t.Errorf("got %d %v %s, want %d", a.Code, a.Header, a.Body, code)
	}
}

func proxied(t *testing.T) (*faultnet.Proxy, servetest.Options) {
	proxy, err := faultnet.Start(testenv.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	return proxy, servetest.Options{File: servetest.File(t, note), Database: servetest.Database(proxy.URL())}
}

func TestEachRoleCanBeAProcessOfItsOwn(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		b := servetest.Dial(t)
		in, out := b.Queue(), b.Queue()
		file := servetest.File(t, note+fmt.Sprintf("consume.queue = %q\npublish.routing_key = %q", in, out))
		api := servetest.Start(t, servetest.Options{File: file, Database: db, Roles: "api"})
		if a := api.Submit("note", "k", "7", "Prefer: wait=1"); a.Status != "pending" {
			t.Errorf("with no worker: %s", a.Body)
		}
		for _, role := range []string{"worker", "dispatcher"} {
			s := b.Start(servetest.Options{File: file, Database: db, Roles: role}, "note")
			expect(t, s.Get("/healthz"), 200)
			expect(t, s.Get("/readyz"), 200)
			expect(t, s.Submit("note", role, "1"), 404)
		}
		if event := b.Receive(out); string(event.Body) != "7" {
			t.Errorf("the event was %q", event.Body)
		}
		db.Expect(t, "SELECT op FROM notes", "k")

		b.Send("", in, amqp.Publishing{Body: []byte("no id")})
		kept := api.Await("status=failed", nil)
		servetest.Contains(t, api.Get("/api/v1/jobs/"+kept.ID).Body, `"key":null`, `"payload_base64":"bm8gaWQ="`, `"queue":"`+in, `"failures":[{`)
	})
}

func TestWorkThatNeedsABrokerSaysSo(t *testing.T) {
	t.Parallel()
	launch := func(setting, roles string) *servetest.Server {
		return servetest.Launch(t, servetest.Options{File: servetest.File(t, note+setting), Database: servetest.SQLite(t), Roles: roles})
	}
	servetest.Contains(t, fmt.Sprint(launch("consume.queue = 'q'", "").Ready()), "line 5: handlers.note.consume", "needs a broker")
	servetest.Contains(t, fmt.Sprint(launch("", "api,dispatcher").Ready()), "dispatcher role needs a broker")
	s := launch("publish.routing_key = 'q'", "")
	if err := s.Ready(); err != nil {
		t.Fatal(err)
	}
	servetest.Contains(t, s.Log(), "level=WARN", "wait in the outbox", "handler=note")
}

func TestStoppingAnswersAHeldRequest(t *testing.T) {
	t.Parallel()
	s := servetest.Start(t, servetest.Options{File: servetest.File(t, note), Database: servetest.SQLite(t), Roles: "api"})
	held := make(chan servetest.Answer)
	go func() { held <- s.Run("note", "k", "1") }()
	s.Await("key=k", nil)
	if err := s.Stop(); err != nil {
		t.Error(err)
	}
	expect(t, <-held, 202)
}

func TestItWaitsForADatabaseThatIsDownAtTheStart(t *testing.T) {
	t.Parallel()
	proxy, options := proxied(t)
	proxy.Refuse()
	s, quitter := servetest.Launch(t, options), servetest.Launch(t, options)
	testenv.Eventually(t, "the reason", func() bool { return strings.Contains(s.Log(), `"waiting for the database" error=`) })
	c := servetest.Client{T: t, URL: regexp.MustCompile(`http://\S+`).FindString(s.Log())}
	expect(t, c.Get("/healthz"), 200)
	expect(t, c.Get("/readyz"), 503)
	expect(t, c.Submit("note", "k", "1"), 503)
	if err := quitter.Stop(); err != nil {
		t.Errorf("stopping while it waits: %v", err)
	}
	proxy.Restore()
	if err := s.Ready(); err != nil {
		t.Fatal(err)
	}
	expect(t, c.Run("note", "k", "1"), 202)
}

func TestAMistakeInTheDatabasesURLEndsIt(t *testing.T) {
	t.Parallel()
	good := testenv.Postgres(t)
	for want, spoil := range map[string]func(*url.URL) string{
		"password authentication failed": func(u *url.URL) string { u.User = url.UserPassword(u.User.Username(), "hush"); return u.String() },
		"does not exist":                 func(u *url.URL) string { u.Path = "absent"; return u.String() },
		"sslmode is invalid":             func(u *url.URL) string { u.RawQuery = "password=hush&sslmode=x"; return u.String() },
		"TLS":                            func(u *url.URL) string { u.RawQuery = "sslmode=verify-full"; return u.String() },
		"percent-encode":                 func(u *url.URL) string { return "postgres://u:hush%zz@" + u.Host + "/d" },
	} {
		u, _ := url.Parse(good)
		password, _ := u.User.Password()
		s := servetest.Launch(t, servetest.Options{File: servetest.File(t, note), Database: servetest.Database(spoil(u))})
		text := fmt.Sprint(s.Ready()) + s.Log()
		if servetest.Contains(t, text, want); strings.Contains(text, "hush") || strings.Contains(text, password) {
			t.Errorf("a password is in %s", text)
		}
	}
}

func TestAnOutageIsAnsweredWith503(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*faultnet.Proxy){
		"refused":    func(p *faultnet.Proxy) { p.Refuse(); p.Cut() },
		"black hole": (*faultnet.Proxy).Blackhole,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy, options := proxied(t)
			s := servetest.Start(t, options)
			job := "/api/v1/jobs/" + s.Run("note", "before", "1").ID
			fail(proxy)
			var requests sync.WaitGroup
			expect(t, s.Get("/healthz"), 200)
			requests.Go(func() { expect(t, s.Submit("note", "during", "1"), 503) })
			requests.Go(func() { expect(t, s.Do(http.MethodPost, job+"/cancel", ""), 503) })
			for _, path := range []string{"/readyz", "/api/v1/jobs", job} {
				requests.Go(func() { expect(t, s.Get(path), 503) })
			}
			requests.Wait()
			proxy.Cut()
			proxy.Restore()
			testenv.Eventually(t, "recovery", func() bool { return s.Run("note", "during", "1").Status == "completed" })
			options.Database.Expect(t, "SELECT op FROM notes ORDER BY op", "before during")
		})
	}
}
