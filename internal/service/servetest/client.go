package servetest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testenv"
)

// Client calls the HTTP API.
type Client struct {
	T   testing.TB
	URL string
	// Token, if set, is sent with each request.
	Token string
}

// Job is a job as the API shows it.
type Job struct {
	ID, Type, Key, Tenant, Status, Error string
	Attempts, Duplicates                 int
	Payload, Result                      json.RawMessage
	RunAt                                time.Time `json:"run_at"`
	Failures                             []struct{ Error string }
}

// Answer is a response. Job, or Jobs and Next, are filled if it is a success.
type Answer struct {
	Code   int         `json:"-"`
	Header http.Header `json:"-"`
	Body   string      `json:"-"`
	Job
	Jobs []Job
	Next string
}

// Spare connections would hold up a server's shutdown.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Do sends a request, with headers such as "Prefer: wait=5". It may be called from any goroutine.
func (c Client) Do(method, path, body string, headers ...string) (a Answer) {
	c.T.Helper()
	request, err := http.NewRequestWithContext(c.T.Context(), method, c.URL+path, strings.NewReader(body))
	if err != nil {
		c.T.Error(err)
		return a
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	request.Host = request.Header.Get("Host")
	response, err := client.Do(request)
	if err != nil {
		c.T.Error(err)
		return a
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if a.Code, a.Header, a.Body = response.StatusCode, response.Header, string(text); err == nil && a.Code < 300 && a.Header.Get("Content-Type") == "application/json" {
		err = json.Unmarshal(text, &a)
	}
	if err != nil {
		c.T.Errorf("%s %s: %v", method, path, err)
	}
	return a
}

// Get reads a path.
func (c Client) Get(path string) Answer { c.T.Helper(); return c.Do(http.MethodGet, path, "") }

// Submit posts a job.
func (c Client) Submit(typ, key, payload string, headers ...string) Answer {
	c.T.Helper()
	body := fmt.Sprintf(`{"type": %q, "payload": %s}`, typ, payload)
	return c.Do(http.MethodPost, "/api/v1/jobs", body, append(headers, "Idempotency-Key: "+key)...)
}

// Run submits a job and waits for it to end.
func (c Client) Run(typ, key, payload string) Answer {
	c.T.Helper()
	return c.Submit(typ, key, payload, "Prefer: wait=60")
}

// Await returns the one job that a list's query selects, once there is one that meets cond.
func (c Client) Await(query string, cond func(Job) bool) Job {
	c.T.Helper()
	var jobs []Job
	testenv.Eventually(c.T, "the job at "+query, func() bool {
		jobs = c.Get("/api/v1/jobs?" + query).Jobs
		return len(jobs) == 1 && (cond == nil || cond(jobs[0]))
	})
	return jobs[0]
}
