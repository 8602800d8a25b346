package httpapi_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/httpapi"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service"
	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
)

const jobs = "/api/v1/jobs"

// api is the API of an App that is not running, mounted under a prefix.
type api struct {
	servetest.Client
	app     *onceward.App
	handler *httpapi.API
}

func newAPI(t *testing.T, db servetest.Database, cfg httpapi.Config) api {
	loaded, err := config.Load(config.Flags{Database: string(db), File: servetest.File(t, `
max_payload = 1000
handlers.a.sql.run = "SELECT 1"
handlers.b.sql.run = "SELECT 1"`)})
	if err != nil {
		t.Fatal(err)
	}
	s, err := service.Open(t.Context(), loaded, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	handler := httpapi.New(s.App, cfg)
	server := httptest.NewServer(http.StripPrefix("/mount", documented(t, handler)))
	t.Cleanup(server.Close)
	return api{servetest.Client{T: t, URL: server.URL + "/mount"}, s.App, handler}
}

func expect(t *testing.T, a servetest.Answer, code int, parts ...string) {
	t.Helper()
	contentType := "application/json"
	if code >= 400 {
		contentType, parts = "application/problem+json", append(parts, fmt.Sprintf(`"status":%d`, code))
	}
	if a.Code != code || a.Header.Get("Content-Type") != contentType || (a.Header.Get("Retry-After") != "") != (code == 503) {
		t.Errorf("got %d %v %.300s, want %d", a.Code, a.Header, a.Body, code)
	}
	servetest.Contains(t, a.Body, parts...)
}

func TestAKeyIsAContract(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		c := newAPI(t, db, httpapi.Config{})
		const payload = "{ \"b\" : 1.0,\r\n \"a\": \"\\u00e9<\", \"n\": 9007199254740993 }"
		first := c.Submit("a", `pay"42`, payload)
		expect(t, first, 202, `"key":"pay\"42","status":"pending","attempts":0,"duplicates":0,"result":null,"error":null`, "9007199254740993")
		if first.Header.Get("Location") != "/mount"+jobs+"/"+first.ID || first.Header.Get("Idempotent-Replayed") != "" {
			t.Errorf("the headers are %v", first.Header)
		}
		expect(t, c.Get(jobs+"/"+first.ID), 200, first.Body)
		id, _ := onceward.ParseID(first.ID)
		if record, err := c.app.Get(t.Context(), id); err != nil || string(record.Payload) != payload {
			t.Errorf("stored %+v, %v", record, err)
		}

		again := c.Submit("a", `"pay\"42"`, `{"a": "é<", "b": 1, "n": 9007199254740993}`)
		if expect(t, again, 200, first.ID); again.Header.Get("Idempotent-Replayed") != "true" {
			t.Errorf("the headers are %v", again.Header)
		}
		expect(t, c.Submit("a", `pay"42`, `{"a": "é<", "b": 1, "n": 9007199254740992}`), 409, first.ID)
		expect(t, c.Submit("b", `pay"42`, "null"), 202)

		for i, at := range []string{"2090-01-01T02:00:00.123456789+02:00", "2001-01-01t00:00:00z"} {
			a := c.Do("POST", jobs, "\uFEFF"+`{"type": "a", "payload": 1, "order_key": null, "run_at": "`+at+`"}`, fmt.Sprint("Idempotency-Key: ", i))
			expect(t, a, 202, []string{`"run_at":"2090-01-01T00:00:00.123456Z"`, ""}[i])
			expect(t, c.Get(jobs+"/"+a.ID), 200, a.Body)
		}
	})
}

func TestRacingSubmissionsMakeOneJob(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		servers := []api{newAPI(t, db, httpapi.Config{}), newAPI(t, db, httpapi.Config{})}
		for round := range 3 {
			codes := make([]int, 32)
			var racers sync.WaitGroup
			for i := range codes {
				racers.Go(func() { codes[i] = servers[i%2].Submit("a", fmt.Sprint(round), "{}").Code })
			}
			racers.Wait()
			if text := fmt.Sprint(codes); strings.Count(text, "202") != 1 || strings.Count(text, "200") != 31 {
				t.Errorf("the answers were %s", text)
			}
		}
		if a := servers[0].Get(jobs); len(a.Jobs) != 3 {
			t.Error(a.Body)
		}
	})
}

func TestABadRequestIsNamedAndStoresNothing(t *testing.T) {
	t.Parallel()
	c := newAPI(t, servetest.SQLite(t), httpapi.Config{})
	for _, bad := range []struct {
		body string
		code int
		want string
	}{
		{``, 400, "empty"},
		{`{"type": "a", "payload": {`, 400, "invalid JSON"},
		{`{"type": "a", "payload": 1} 2`, 400, "more text"},
		{`{"type": "a", "payload": {"n": 1, "n": 2}}`, 400, "/payload/n"},
		{"{\"type\": \"a\", \"payload\": \"\xff\"}", 400, "UTF-8"},
		{`[]`, 400, "must be an object"},
		{`null`, 400, "type is missing"},
		{`{"type": 1, "payload": 1}`, 400, "not a string"},
		{`{"type": "a"}`, 400, "payload is missing"},
		{`{"type": "a", "payload": 1, "runAt": 1, "Type": 2}`, 400, `[\"Type\" \"runAt\"]`},
		{`{"type": "a", "payload": 1, "order_key": ""}`, 400, "order_key must be"},
		{`{"type": "a", "payload": 1, "order_key": ["x"]}`, 400, "order_key must be"},
		{`{"type": "a", "payload": 1, "priority": "1"}`, 400, "whole number"},
		{`{"type": "a", "payload": 1, "priority": 3}`, 400, "from -2 to 2"},
		{`{"type": "a", "payload": 1, "tenant": 7}`, 400, "tenant is not a string"},
		{`{"type": "a", "payload": 1, "tenant": "*"}`, 400, "cannot be named"},
		{`{"type": "a", "payload": 1, "run_at": ""}`, 400, "RFC 3339"},
		{`{"type": "a", "payload": 1, "run_at": "2030-01-01 09:00"}`, 400, "RFC 3339"},
		{`{"type": "c", "payload": 1}`, 422, "unknown job type"},
		{`{"type": "a", "payload": "` + strings.Repeat("x", 999) + `"}`, 413, "1000"},
		{strings.Repeat(" ", 20000), 413, "1000"},
	} {
		expect(t, c.Do("POST", jobs, bad.body, "Idempotency-Key: k"), bad.code, bad.want)
	}
	for _, key := range []string{"", `""`, `"open`, `"a\b"`, strings.Repeat("k", 256), "\xff"} {
		expect(t, c.Submit("a", key, "1"), 400)
	}
	expect(t, c.Submit("a", "k", "1", "Idempotency-Key: other"), 400, "more than one")
	for _, query := range []string{"state=failed", "status=done", "limit=0", "limit=x", "cursor=x", "type=a&type=b", "key=%zz", "key=%00", "since=today", "until=2030"} {
		expect(t, c.Get(jobs+"?"+query), 400)
	}
	for _, path := range []string{jobs + "/x", jobs + "/" + onceward.ID{}.String(), "/api/v2"} {
		expect(t, c.Get(path), 404)
	}
	expect(t, c.Do("DELETE", jobs, ""), 405, "GET, POST")
	expect(t, c.Get(jobs+"?type=&key=&status=&limit=&cursor="), 200, `{"jobs":[],"next":null}`)
	expect(t, c.Submit("a", strings.Repeat("k", 255), `"`+strings.Repeat("x", 998)+`"`), 202)
}

func TestListCancelAndRetry(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		c := newAPI(t, db, httpapi.Config{})
		id := c.Submit("b", "0", "1").ID
		for _, key := range []string{"1", "2", "3"} {
			c.Submit("a", key, "1")
		}
		if _, err := c.app.Submit(t.Context(), onceward.Submission{Tenant: "t", Type: "a", Key: "raw", Payload: []byte{0, 0xff}}); err != nil {
			t.Fatal(err)
		}
		expect(t, c.Get(jobs+"?tenant=t"), 200, `"tenant":"t","payload":null,"payload_base64":"AP8="`)

		expect(t, c.Do("POST", jobs+"/"+id+"/retry", ""), 409, "pending")
		expect(t, c.Do("POST", jobs+"/"+id+"/cancel", ""), 200, `"status":"cancelled"`)
		expect(t, c.Do("POST", jobs+"/"+id+"/cancel", ""), 409, "cancelled")
		for query, want := range map[string]string{"limit=3": "3210", "limit=5000": "3210", "type=a&limit=1": "321", "key=2": "2", "status=cancelled": "0"} {
			keys := ""
			for page := (servetest.Answer{}); page.Code == 0 || page.Next != ""; {
				page = c.Get(jobs + "?" + query + "&cursor=" + page.Next)
				for _, j := range page.Jobs {
					keys += j.Key
				}
			}
			if keys != want {
				t.Errorf("%s listed %s, want %s", query, keys, want)
			}
		}
		expect(t, c.Do("POST", jobs+"/"+id+"/retry", ""), 200, `"status":"pending"`)
	})
}

func TestAForeignPageCanNeitherSubmitNorRead(t *testing.T) {
	t.Parallel()
	c := newAPI(t, servetest.SQLite(t), httpapi.Config{Guard: guard(t, nil, "jobs.example")})
	for _, header := range []string{
		"Origin: https://other.example", "Origin: null", "Origin: http://127.0.0.1:1",
		"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Host: other.example:8080", "Host: localhost.other.example",
	} {
		expect(t, c.Submit("a", "k", "1", header), 403)
		expect(t, c.Do("GET", jobs, "", header), 403)
	}
	for _, header := range []string{
		"Origin: " + strings.TrimSuffix(c.URL, "/mount"), "Sec-Fetch-Site: none", "Sec-Fetch-Site: same-origin",
		"Host: LOCALHOST:1", "Host: [::1]:1", "Host: jobs.example",
	} {
		expect(t, c.Do("GET", jobs, "", header), 200, `"jobs":[]`)
	}
}

func TestWaitIsCapped(t *testing.T) {
	t.Parallel()
	c := newAPI(t, servetest.SQLite(t), httpapi.Config{MaxWait: 100 * time.Millisecond})
	began := time.Now()
	expect(t, c.Submit("a", "k", "1", "Prefer: respond-async, wait=99999999999999999999"), 202, `"status":"pending"`)
	if time.Since(began) < 100*time.Millisecond {
		t.Error("the answer was not held")
	}
	expect(t, c.Submit("a", "k", "1", "Prefer: wait=soon"), 200)
}

func TestOverloadIsRefusedUntilItPasses(t *testing.T) {
	t.Parallel()
	large := `"` + strings.Repeat("x", 600) + `"`
	for name, cfg := range map[string]httpapi.Config{"requests": {MaxRequests: 1}, "bytes": {MaxBytes: 1000}} {
		t.Run(name, func(t *testing.T) {
			cfg.MaxWait = time.Hour
			c := newAPI(t, servetest.SQLite(t), cfg)
			held := make(chan servetest.Answer)
			go func() { held <- c.Submit("a", "held", large, "Prefer: wait=3600") }()
			testenv.Eventually(t, "the held job", func() bool {
				page, _ := c.app.List(t.Context(), onceward.Filter{})
				return len(page.Jobs) == 1
			})
			expect(t, c.Submit("a", "next", large), 503)
			expect(t, c.Get(jobs), 503)
			expect(t, c.Get("/readyz"), 200)
			c.handler.Drain()
			expect(t, <-held, 202, `"status":"pending"`)
			testenv.Eventually(t, "room for a request", func() bool { return c.Submit("a", "next", large).Code == 202 })
		})
	}
}

func TestAHeldReadCountsTheJobThatItHolds(t *testing.T) {
	t.Parallel()
	c := newAPI(t, servetest.SQLite(t), httpapi.Config{MaxBytes: 1000, MaxWait: time.Hour})
	large := `"` + strings.Repeat("x", 600) + `"`
	job := jobs + "/" + c.Submit("a", "k", large).ID
	held := make(chan servetest.Answer)
	go func() {
		// A read that meets another's answer finds no room, and is not held.
		answer := servetest.Answer{}
		for answer.Status != "cancelled" && t.Context().Err() == nil {
			answer = c.Do("GET", job, "", "Prefer: wait=3600")
		}
		held <- answer
	}()
	testenv.Eventually(t, "the held read to fill the room", func() bool { return c.Get(job).Code == 503 })
	expect(t, c.Do("POST", job+"/cancel", ""), 200)
	expect(t, <-held, 200, `"status":"cancelled"`)
}

func TestChangesAreLogged(t *testing.T) {
	t.Parallel()
	s := servetest.Start(t, servetest.Options{Database: servetest.SQLite(t), File: servetest.File(t, `handlers.a.sql.run = "SELECT 1"`), Roles: "api"})
	job := s.Submit("a", "k", "1").ID
	for _, path := range []string{jobs + "/" + job + "/cancel", jobs + "/" + job + "/retry", "/api/v1/types/a/pause"} {
		expect(t, s.Do("POST", path, ""), 200)
	}
	servetest.Contains(t, s.Log(), "action=cancel", "action=retry", "job="+job, "action=pause", "type=a")
}

func TestAnErrorOfTheServersIsNotShown(t *testing.T) {
	for code, err := range map[int]error{500: errors.New("postgres://u:hush@h"), 503: fmt.Errorf("%w: postgres://u:hush@h", onceward.ErrUnavailable)} {
		w := httptest.NewRecorder()
		if httpapi.Error(w, err); w.Code != code || strings.Contains(w.Body.String(), "postgres") {
			t.Errorf("got %d %s, want %d", w.Code, w.Body, code)
		}
	}
}
