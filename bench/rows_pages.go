package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/dashboard"
	"github.com/onceward/onceward/httpapi"
	"github.com/onceward/onceward/metrics"
	"github.com/onceward/onceward/postgres"
	"github.com/onceward/onceward/sqlite"
)

const slowestPage = "slowest page, list or scrape"

// pageRows time what an operator reads during an incident: many completed jobs, and 40,000 failed.
func pageRows() []row {
	pages := func(name, title string, w work) row {
		return row{
			name: name, title: title, work: w, measure: measurePages, count: 40_000, rounds: 1, limit: 10 * time.Minute,
			figures: []figure{atMost(slowestPage, " ms", 200)}, contenders: []contender{library(nil, 0)},
		}
	}
	return []row{
		pages("slow/pages-postgres", "Reading 10 million jobs, PostgreSQL", work{StoredKeys: 10_000_000}),
		pages("slow/pages-sqlite", "Reading 5 million jobs, SQLite", work{SQLite: true, StoredKeys: 5_000_000}),
	}
}

// loadSQLiteKeys is loadKeys for SQLite. Its ids rise, which is quicker to load and no quicker to read.
const loadSQLiteKeys = `
	WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < %d)
	INSERT INTO onceward_jobs (id, created_at, finished_at, attempts, shelf, status, tenant, type, key, fingerprint)
	SELECT unhex(printf('%%08x%%024x', n * 400, n)), at, at, 1, shelf, status, tenant, type, printf('%%036d', n), zeroblob(33)
	FROM (SELECT * FROM onceward_jobs LIMIT 1), (SELECT n, (unixepoch() - 30 * 86400) * 1000000 + n * 100000 AS at FROM numbers)`

func measurePages(ctx context.Context, t *trial) (sample, error) {
	var store onceward.Store = postgres.FromDB(t.db)
	if t.SQLite {
		file, err := sqlite.Open(t.Database)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		store = file
	}
	t.db.SetMaxIdleConns(16)
	scrape := metrics.New(jobType)
	app, err := onceward.New(ctx, store, onceward.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	if t.SQLite {
		if err := importModel(ctx, store); err != nil {
			return nil, err
		}
		if err := execAll(ctx, t.db, fmt.Sprintf(loadSQLiteKeys, int(float64(t.StoredKeys)*t.bench.scale))); err != nil {
			return nil, err
		}
	}
	failed, err := failJobs(ctx, app, t.Count)
	if err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.Handle("/", dashboard.New(app, dashboard.Config{}))
	mux.Handle("/api/", httpapi.New(app, httpapi.Config{}))
	mux.Handle("/metrics", scrape.Handler(app))
	got := sample{}
	for _, path := range []string{
		"/", "/errors", "/jobs", "/jobs?status=failed", "/jobs?status=pending", "/jobs?type=credit&status=completed",
		"/jobs?cause=" + url.QueryEscape("the rare cause"), "/search?q=key-7", "/job?id=" + failed.String(), "/outbox", "/workers",
		"/api/v1/jobs", "/api/v1/jobs?status=failed&limit=1000", "/api/v1/jobs?type=credit&key=key-7",
		"/api/v1/jobs/" + failed.String(), "/metrics",
	} {
		answer, began := httptest.NewRecorder(), time.Now()
		mux.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+path, nil))
		if answer.Code >= http.StatusBadRequest {
			return nil, fmt.Errorf("%s answered %d: %.200s", path, answer.Code, answer.Body)
		}
		got[path] = time.Since(began).Seconds() * 1000
		got[slowestPage] = max(got[slowestPage], got[path])
	}
	return got, nil
}

// failJobs runs n jobs that fail. The oldest has a cause of its own, and its id is returned.
func failJobs(ctx context.Context, app *onceward.App, n int) (onceward.ID, error) {
	credits := onceward.Handle(app, jobType, func(_ context.Context, job *onceward.Job[int]) error {
		if job.Payload == 0 {
			return errors.New("the rare cause")
		}
		return fmt.Errorf("account %d is closed", job.Payload)
	}, onceward.MaxAttempts(1))
	items := make([]onceward.Item[int], n)
	for i := range items {
		items[i] = onceward.Item[int]{Key: "key-" + strconv.Itoa(i), Payload: i}
	}
	_, err := credits.SubmitAll(ctx, items...)
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- app.Run(running) }()
	for stats := (onceward.Stats{}); err == nil && (stats.Types == nil || stats.Types[0].Failed < int64(n)); {
		if err = sleep(ctx, 100*time.Millisecond); err == nil {
			stats, err = app.Stats(ctx, "")
		}
	}
	stop()
	return credits.ID("", items[0].Key), errors.Join(err, <-stopped)
}
