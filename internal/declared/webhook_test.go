package declared_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/onceward/onceward/internal/faultnet"
	"github.com/onceward/onceward/internal/service/servetest"
)

const secret = "whsec_c2lnbmluZy1zZWNyZXQtZm9yLXRlc3Rz"

func receiver(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

// notifier serves a handler "notify" whose URL holds credentials, and "gave_up" to follow its failure.
func notifier(t *testing.T, db servetest.Database, url, settings string) *servetest.Server {
	return servetest.Start(t, servetest.Options{Database: db, File: servetest.File(t, fmt.Sprintf(`
setup = "CREATE TABLE given_up (id text)"
[handlers.notify]
max_attempts = 3
backoff = "1ms"
on_failure = "gave_up"
%s
[handlers.notify.webhook]
url = "%s/hook?token=hush-query"
secret = %q
headers = { X-Api-Key = "hush-header" }
max_response = 32
[[handlers.gave_up.sql]]
run = "INSERT INTO given_up VALUES (@job_key)"
`, settings, strings.Replace(url, "//", "//user:hush-password@", 1), secret))})
}

func expectFailed(t *testing.T, s *servetest.Server, a servetest.Answer, attempts int, cause string) {
	t.Helper()
	if a.Status != "failed" || a.Attempts != attempts {
		t.Errorf("want failed after %d attempts: %s", attempts, a.Body)
	}
	servetest.Contains(t, a.Error, cause)
	if text := a.Body + s.Log(); strings.Contains(text, "hush") || strings.Contains(text, secret[6:]) {
		t.Errorf("a secret is in %s", text)
	}
}

func TestEveryAttemptIsSignedAndCarriesTheSameKey(t *testing.T) {
	t.Parallel()
	const payload = `{ "n" : 1.10 }`
	verifier, _ := standardwebhooks.NewWebhook(secret)
	keys := make(chan string, 3)
	s := notifier(t, servetest.SQLite(t), receiver(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, password, _ := r.BasicAuth()
		got := fmt.Sprint(r.Method, r.URL, password, r.Header["X-Api-Key"], r.Header["Content-Type"], string(body), verifier.Verify(body, r.Header))
		if want := "POST/hook?token=hush-queryhush-password[hush-header] [application/json]" + payload + "<nil>"; got != want {
			t.Errorf("the request was %s, want %s", got, want)
		}
		if keys <- r.Header.Get("Idempotency-Key"); len(keys) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprint(w, `{"id": 9007199254740993}`)
	}), "")
	a := s.Run("notify", "k", payload)
	if a.Attempts != 2 || string(a.Result) != `{"status":200,"body":{"id":9007199254740993}}` {
		t.Fatal(a.Body)
	}
	if first, second := <-keys, <-keys; first != a.ID || second != a.ID {
		t.Errorf("the keys were %s and %s, want %s", first, second, a.ID)
	}
}

func TestAStatusIsPermanentOrPassing(t *testing.T) {
	t.Parallel()
	var elsewhere atomic.Bool
	s := notifier(t, servetest.SQLite(t), receiver(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		status, _ := strconv.Atoi(string(body))
		if r.URL.Path != "/hook" {
			elsewhere.Store(true)
			return
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, password, _ := r.BasicAuth()
		fmt.Fprint(w, "cannot take ", r.URL, password, r.Header["X-Api-Key"], secret)
	}), "")
	for status, attempts := range map[string]int{"302": 1, "307": 1, "400": 1, "404": 1, "422": 1, "408": 3, "409": 3, "429": 3, "500": 3, "503": 3} {
		expectFailed(t, s, s.Run("notify", status, status), attempts, "status "+status)
	}
	servetest.Contains(t, s.Run("notify", "400", "400").Error, "cannot take /hook")
	if elsewhere.Load() {
		t.Error("a redirect was followed")
	}
}

func TestAResponseIsStoredWithinItsLimit(t *testing.T) {
	t.Parallel()
	responses := []struct{ body, result string }{
		{"", `{"status":200}`},
		{"thanks", `{"status":200,"body":"thanks"}`},
		{"\x00\xff", `{"status":200,"body_base64":"AP8="}`},
		{"x" + strings.Repeat("é", 1<<20), `{"status":200,"body":"x` + strings.Repeat("é", 15) + `","truncated":true}`},
	}
	s := notifier(t, servetest.SQLite(t), receiver(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, responses[body[0]-'0'].body)
	}), "")
	for i, response := range responses {
		if a := s.Run("notify", fmt.Sprint(i), fmt.Sprint(i)); string(a.Result) != response.result {
			t.Errorf("got %s, want the result %s", a.Body, response.result)
		}
	}
}

func TestRetryAfterDelaysTheNextAttempt(t *testing.T) {
	t.Parallel()
	url := receiver(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Retry-After", strings.Trim(string(body), `"`))
		w.WriteHeader(http.StatusTooManyRequests)
	})
	s := notifier(t, servetest.SQLite(t), url, "")
	for header, want := range map[string]time.Duration{
		"7200": 2 * time.Hour,
		time.Now().Add(3 * time.Hour).UTC().Format(http.TimeFormat): 3 * time.Hour,
		"99999999999999999999999":                                   24 * time.Hour,
		"Fri, 31 Dec 9999 23:59:59 GMT":                             24 * time.Hour,
	} {
		s.Submit("notify", want.String()+header[:1], strconv.Quote(header))
		j := s.Await("status=retrying&key="+want.String()+header[:1], nil)
		if (time.Until(j.RunAt) - want).Abs() > 5*time.Minute {
			t.Errorf("Retry-After: %s gave a run in %s", header, time.Until(j.RunAt))
		}
	}
	expectFailed(t, s, s.Run("notify", "nonsense", `"soon"`), 3, "status 429")

	s = notifier(t, servetest.SQLite(t), url, `retry_for = "1h"`)
	expectFailed(t, s, s.Run("notify", "late", `"7200"`), 1, "status 429")
}

func TestNetworkErrorsSpendAttempts(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		proxy, err := faultnet.Start(receiver(t, func(http.ResponseWriter, *http.Request) { t.Error("a request got through") }))
		if err != nil {
			t.Fatal(err)
		}
		defer proxy.Close()
		proxy.Refuse()
		s := notifier(t, db, proxy.URL(), "")
		expectFailed(t, s, s.Run("notify", "cut", "{}"), 3, "the webhook at 127.0.0.1")

		proxy.Close()
		a := s.Run("notify", "refused", "{}")
		expectFailed(t, s, a, 3, "connection refused")
		s.Await("type=gave_up&status=completed&key="+a.ID, nil)
		db.Expect(t, "SELECT count(*) FROM given_up WHERE id = '"+a.ID+"'", "1")
	})
}

func TestASilentReceiverTimesOut(t *testing.T) {
	t.Parallel()
	s := notifier(t, servetest.SQLite(t), receiver(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		<-r.Context().Done()
	}), `timeout = "30ms"`)
	expectFailed(t, s, s.Run("notify", "k", "{}"), 3, "timed out")
}
