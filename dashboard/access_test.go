package dashboard_test

import (
	"encoding/base64"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/dashboard"
)

const anyTime = "&until=2100-01-01T00:00"

var sharedRequests = []string{"GET outbox", "GET workers", "POST pause?type=credit", "POST resume?type=credit", "POST discard?seq=1"}

func jobRequests(id string) []string {
	return []string{"GET job?id=" + id, "GET payload?id=" + id, "POST retry?id=" + id, "POST cancel?id=" + id, "POST correct?id=" + id}
}

func TestTenantsAreKeptApart(t *testing.T) {
	s := newSite(t, nil, map[string]dashboard.TypeInfo{
		"credit":    {MaxRunning: 4, Rate: 10, Per: time.Minute, Schedules: []onceward.Schedule{{Every: time.Hour, Tenant: "acme"}, {Cron: "@daily", Tenant: "globex"}}},
		"elsewhere": {}, "unused": {},
	})
	s.run()
	s.ended("acme", "ours", "bad")
	theirs := s.ended("globex", "theirs", "bad")
	s.submit(onceward.Submission{Tenant: "globex", Type: "elsewhere", Key: "theirs-too", OrderKey: "line"})

	s.page(admin, "").shows("2 jobs are failing", "elsewhere", "unused", "cron @daily UTC")
	s.page(acme, "").shows("1 job is failing", "1 failed attempt", "4 at a time · 10 per 1m · every 1h").hides("unused", "@daily", "Pause", "outbox", "workers")
	s.page(plain, "").hides("failing")
	for _, target := range []string{"", "errors", "jobs", "jobs?status=failed", "search?q=line", "search?q=" + theirs} {
		s.page(acme, target).hides("theirs", "globex", "elsewhere")
	}
	s.page(acme, "search?q=theirs").shows("No job has this key")
	s.page(admin, "jobs?tenant=globex").shows("theirs").hides(">ours<")

	missing := s.ask(acme, "GET job?id="+s.credit.ID("globex", "never").String(), nil).is(http.StatusNotFound)
	for _, request := range jobRequests(theirs) {
		if got := s.ask(acme, request, url.Values{"payload": {"good"}}).is(http.StatusNotFound); got.text() != missing.text() {
			t.Errorf("%s tells another tenant's job from a missing one: %s", request, got.text())
		}
		s.ask(plain, request, nil).is(http.StatusNotFound)
	}
	for _, request := range append([]string{
		"GET jobs?tenant=globex", "GET jobs?tenant=*", "GET search?q=line&tenant=globex",
		"GET bulk?action=retry&tenant=*", "POST bulk?action=cancel&tenant=globex" + anyTime,
	}, sharedRequests...) {
		s.ask(acme, request, nil).is(http.StatusForbidden)
	}
	s.ask(acme, "POST bulk?action=cancel"+anyTime, nil).is(http.StatusSeeOther)
	if n := s.credits(); n.Cancelled != 1 || n.Paused || s.job(theirs).Status != onceward.Failed {
		t.Errorf("acme changed more than its own job: %+v", n)
	}
	s.page(plain, "workers")
}

func TestOnlyOperatorsOnOurOwnPagesAreServed(t *testing.T) {
	s := newSite(t, nil, nil)
	id := s.submit(onceward.Submission{Type: "credit", Key: "private"})
	link := []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate", "Sec-Fetch-Dest: document"}
	basic := func(token string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(":"+token))
	}
	requests := append([]string{"GET ", "GET jobs", "GET errors", "GET search?q=private", "POST bulk?action=cancel" + anyTime}, sharedRequests...)
	for _, request := range append(requests, jobRequests(id)...) {
		if got := s.ask("", request, nil).is(http.StatusUnauthorized).hides("private"); !strings.HasPrefix(got.Header().Get("WWW-Authenticate"), "Basic ") {
			t.Errorf("%s does not ask for a token", request)
		}
		s.ask(submitter, request, nil).is(http.StatusForbidden)
		s.ask("", request, nil, basic(submitter)).is(http.StatusUnauthorized)
		s.ask("", request, nil, basic(admin), "Origin: https://other.example").is(http.StatusForbidden)
		s.ask("", request, nil, basic(admin), "Sec-Fetch-Site: same-site").is(http.StatusForbidden)
		if target, post := strings.CutPrefix(request, "POST "); post {
			s.ask(admin, request, nil, link...).is(http.StatusForbidden)
			s.ask(admin, "GET "+target, nil, link...)
		}
	}
	if n := s.credits(); n.Pending != 1 || n.Paused {
		t.Errorf("a refused request or a link changed something: %+v", n)
	}
	header := s.ask("", "GET ", nil, append(link, basic(admin))...).is(http.StatusOK).Header()
	if policy := header.Get("Content-Security-Policy"); !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
}

func TestWithNoTokensOnlyLoopbackIsServed(t *testing.T) {
	s := newSite(t, nil, nil)
	handler := http.StripPrefix("/ops", dashboard.New(s.app, dashboard.Config{}))
	for address, want := range map[string]int{"http://localhost/ops/": 200, "http://other.example/ops/": 403, "http://localhost/ops": 303} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("GET", address, nil))
		if w.Code != want || want == 303 && w.Header().Get("Location") != "./ops/" {
			t.Errorf("%s: status %d to %q, want %d", address, w.Code, w.Header().Get("Location"), want)
		}
	}
}

// Every page that can be reached is visited, under the prefix and with markup in each text of a user's.
func TestEveryLinkWorksAndTextStaysText(t *testing.T) {
	const markup = `"'></textarea><xmp onclick=x>&?#`
	s := newSite(t, nil, nil)
	s.run()
	id := s.ended(markup, markup, markup+"bad")
	s.ended("", "binary", "bad\xff\x00"+markup)
	s.ended("", "huge\u202e", `"bad`+strings.Repeat("é", 400_000)+`"`)
	s.submit(onceward.Submission{Type: "elsewhere", Key: "first", OrderKey: markup})
	s.submit(onceward.Submission{Type: "elsewhere", Key: "second", OrderKey: markup})

	seen, queue := map[string]bool{}, []string{"./"}
	for ; len(queue) > 0; queue = queue[1:] {
		a := s.page(admin, strings.TrimPrefix(queue[0], "./"))
		if !strings.HasPrefix(a.Header().Get("Content-Type"), "text/html") {
			continue
		}
		if a.hides("<xmp", "ZgotmplZ", "style="); strings.Contains(a.text(), "\u202e") {
			t.Errorf("%s lets a key reverse the text after it", a.request)
		}
		for _, match := range addresses.FindAllStringSubmatch(a.Body.String(), -1) {
			to, err := url.Parse(html.UnescapeString(match[1]))
			if err != nil || to.IsAbs() || to.Host != "" || strings.HasPrefix(to.Path, "/") {
				t.Fatalf("%s refers to %q", a.request, match[1])
			}
			if address := to.String(); !strings.HasPrefix(match[0], "action") && to.Path != "" && !seen[address] {
				seen[address], queue = true, append(queue, address)
			}
		}
	}
	if len(seen) < 40 {
		t.Errorf("only %d addresses were reached", len(seen))
	}
	s.page(admin, "job?id="+id).shows("no exchange rate for "+markup, markup+"bad")
	s.page(admin, "job?id="+s.credit.ID("", "binary").String()).shows("62 61 64 ff 00", "binary, ").hides("<textarea")
	s.page(admin, "job?id="+s.credit.ID("", "huge\u202e").String()).shows(`huge\u202e`, "Only the start is shown")
	if got := s.page(admin, "payload?id="+id); got.Body.String() != markup+"bad" || !strings.HasPrefix(got.Header().Get("Content-Disposition"), "attachment") {
		t.Errorf("the download is %q, with %v", got.Body, got.Header())
	}
}
