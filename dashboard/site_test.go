package dashboard_test

import (
	"context"
	"errors"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/access"
	"github.com/onceward/onceward/dashboard"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/sqlite"
)

const (
	prefix = "/ops/queue/"

	admin     = "operator-of-all-tenants"
	plain     = "operator-of-the-default"
	acme      = "operator-of-acme-only"
	submitter = "submitter-for-all-tenants"
)

// site is a dashboard under a prefix. Its "credit" jobs write their key to a ledger, and fail while
// the site is broken or if their payload holds "bad".
type site struct {
	*testing.T
	http.Handler
	app    *onceward.App
	store  *sqlite.Store
	credit *onceward.Type[[]byte]
	broken atomic.Bool
}

func newSite(t *testing.T, broker onceward.Broker, types map[string]dashboard.TypeInfo) *site {
	t.Parallel()
	s := &site{T: t}
	var err error
	s.store, err = sqlite.Open(filepath.Join(t.TempDir(), "jobs.db"))
	s.must(err)
	t.Cleanup(func() { s.store.Close() })
	logger := slog.New(slog.DiscardHandler)
	s.app, err = onceward.New(t.Context(), s.store, onceward.Config{Broker: broker, Logger: logger, Setup: []string{"CREATE TABLE ledger (op text)"}})
	s.must(err)
	s.credit = onceward.Handle(s.app, "credit", func(_ context.Context, job *onceward.Job[[]byte]) error {
		job.Queue("INSERT INTO ledger VALUES ($1)", job.Key)
		if s.broken.Load() || strings.Contains(string(job.Body), "bad") {
			return errors.New("no exchange rate for " + job.Key)
		}
		job.SetResult("credited " + job.Key)
		return nil
	}, onceward.MaxAttempts(1))
	onceward.Declare[[]byte](s.app, "elsewhere")

	guard, err := access.New([]access.Token{
		{Secret: admin, Tenant: onceward.AllTenants, Role: access.Operate},
		{Secret: plain, Role: access.Operate},
		{Secret: acme, Tenant: "acme", Role: access.Operate},
		{Secret: submitter, Tenant: onceward.AllTenants, Role: access.Submit},
	}, nil)
	s.must(err)
	mux := http.NewServeMux()
	mux.Handle(prefix, http.StripPrefix("/ops/queue", dashboard.New(s.app, dashboard.Config{Guard: guard, Types: types, Logger: logger})))
	s.Handler = mux
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) run() {
	stopped := make(chan error)
	go func() { stopped <- s.app.Run(s.Context(), onceward.Work) }()
	s.Cleanup(func() { s.must(<-stopped) })
}

func (s *site) submit(job onceward.Submission) string {
	s.Helper()
	receipt, err := s.app.Submit(s.Context(), job)
	s.must(err)
	return receipt.ID.String()
}

// ended submits a credit and waits for its end.
func (s *site) ended(tenant, key, payload string) string {
	s.Helper()
	id := s.submit(onceward.Submission{Tenant: tenant, Type: "credit", Key: key, Payload: []byte(payload)})
	testenv.Eventually(s, key+" to end", func() bool { return s.job(id).Status.Ended() })
	return id
}

func (s *site) job(text string) *onceward.Record {
	s.Helper()
	id, err := onceward.ParseID(text)
	s.must(err)
	job, err := s.app.Get(s.Context(), id)
	s.must(err)
	return job
}

func (s *site) credits() onceward.TypeStats {
	s.Helper()
	stats, err := s.app.Stats(s.Context(), onceward.AllTenants)
	s.must(err)
	return stats.Types[0]
}

// answer is a response, with checks that fail the test.
type answer struct {
	*httptest.ResponseRecorder
	s       *site
	request string
}

// ask sends a request such as "GET jobs?type=credit", with headers such as "Origin: null".
func (s *site) ask(token, request string, form url.Values, headers ...string) answer {
	method, target, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, prefix+target, strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("Authorization", "Bearer "+token)
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		r.Header.Set(name, value)
	}
	a := answer{httptest.NewRecorder(), s, request}
	s.ServeHTTP(a, r)
	return a
}

func (s *site) page(token, target string) answer {
	s.Helper()
	return s.ask(token, "GET "+target, nil).is(http.StatusOK)
}

func (a answer) is(status int) answer {
	a.s.Helper()
	if a.Code != status {
		a.s.Fatalf("%s: status %d, want %d: %s", a.request, a.Code, status, a.text())
	}
	return a
}

var tags = regexp.MustCompile(`<[^>]*>`)

// text is what a reader sees, with a single space for each run of spaces and tags.
func (a answer) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(a.Body.String(), " "))), " ")
}

func (a answer) shows(texts ...string) answer {
	a.s.Helper()
	for _, text := range texts {
		if !strings.Contains(a.text(), text) {
			a.s.Errorf("%s lacks %q: %.3000s", a.request, text, a.text())
		}
	}
	return a
}

func (a answer) hides(sources ...string) answer {
	a.s.Helper()
	for _, source := range sources {
		if strings.Contains(a.Body.String(), source) {
			a.s.Errorf("%s has %q", a.request, source)
		}
	}
	return a
}

var addresses = regexp.MustCompile(`(?:href|src|action)="([^"]*)"`)

// link gives the first address on the page that holds a text.
func (a answer) link(part string) string {
	a.s.Helper()
	for _, match := range addresses.FindAllStringSubmatch(a.Body.String(), -1) {
		if address := html.UnescapeString(match[1]); strings.Contains(address, part) {
			return address
		}
	}
	a.s.Fatalf("%s has no link with %q", a.request, part)
	return ""
}

// feed stands in for a broker, to make the records that only messages leave.
type feed chan engine.Delivery

func (f feed) Consume(ctx context.Context, sub engine.Subscription) {
	for sub.Queue == "payments" && sub.Ready(ctx) == nil {
		select {
		case d := <-f:
			sub.Deliver(d)
		case <-ctx.Done():
			return
		}
	}
	<-ctx.Done()
}

func (feed) Publish(_ context.Context, events []onceward.Event) []error {
	return make([]error, len(events))
}

type settled chan struct{}

func (s settled) Ack()     { close(s) }
func (s settled) Abandon() { close(s) }

func (f feed) deliver(id, body string) {
	done := make(settled)
	f <- engine.Delivery{Settler: done, Message: onceward.Message{
		Queue: "payments", MessageID: id, RoutingKey: "payment.made", Headers: map[string]string{"origin": "<till>"}, Body: []byte(body),
	}}
	<-done
}
