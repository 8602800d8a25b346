package metrics_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/faultnet"
	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/metrics"
)

// await returns a scrape that has every line. In a line, ABOVE stands for a number above zero.
func await(t *testing.T, s *servetest.Server, lines ...string) (scrape string) {
	t.Helper()
	for _, line := range lines {
		want := regexp.MustCompile("(?m)^" + strings.Replace(regexp.QuoteMeta(line), "ABOVE", `[0.]*[1-9]\S*`, 1) + "$")
		testenv.Eventually(t, line, func() bool { scrape = s.Get("/metrics").Body; return want.MatchString(scrape) })
	}
	return scrape
}

func TestAScrapeShowsWhatHappened(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		b := servetest.Dial(t)
		queue := b.Queue()
		s := b.Start(servetest.Options{Database: db, File: servetest.File(t, fmt.Sprintf(`
handlers.a = { consume.queue = %q, sql.run = "SELECT CAST(@n AS bigint)" }
handlers.b.publish.routing_key = %q`, queue, testenv.Name(t)))}, "a", "b")
		b.Send("", queue, amqp.Publishing{MessageId: "1", Body: []byte(`{"n": 1}`)})
		await(t, s, `onceward_job_outcomes_total{outcome="completed",type="a"} 1`, `onceward_job_latency_seconds_count{type="a"} 1`)
		b.Send("", queue, amqp.Publishing{MessageId: "1", Body: []byte(`{"n": 1}`)})
		b.Send("", queue, amqp.Publishing{MessageId: "1", Body: []byte(`{"n": 2}`)})
		s.Run("a", "bad", "{}")
		s.Run("b", "unroutable", "{}")
		s.Do("POST", "/api/v1/types/b/pause", "")
		s.Submit("b", "waiting", "{}")
		scrape := await(t, s, `onceward_duplicates_total{type="a"} 1`, `onceward_conflicts_total{type="a"} 1`,
			`onceward_job_outcomes_total{outcome="stored",type="b"} 2`, `onceward_job_outcomes_total{outcome="failed",type="a"} ABOVE`,
			`onceward_jobs{status="completed",type="a"} 1`, `onceward_jobs{status="failed",type="a"} 2`, `onceward_jobs{status="pending",type="b"} 1`,
			`onceward_paused{type="a"} 0`, `onceward_paused{type="b"} 1`, `onceward_oldest_due_job_age_seconds{type="b"} ABOVE`,
			"onceward_outbox_events 1", "onceward_outbox_refused_events 1", "onceward_outbox_lag_seconds ABOVE", "onceward_processes 1",
			"onceward_commit_group_size_count ABOVE", "onceward_commit_duration_seconds_sum ABOVE", "onceward_database_read_failed 0")
		await(t, s, "go_goroutines ABOVE")

		alerts, err := os.ReadFile("../examples/alerts.yml")
		names := regexp.MustCompile(`onceward_\w+`).FindAllString(string(alerts), -1)
		if len(names) == 0 {
			t.Fatalf("the alerts name no metric: %v", err)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(scrape) {
				t.Errorf("the alerts name %s, which does not exist", name)
			}
		}

		stranger := servetest.Start(t, servetest.Options{Database: db, File: servetest.File(t, ""), Roles: "worker"})
		if scrape := await(t, stranger, `onceward_jobs{status="completed",type="(other)"} 2`); strings.Contains(scrape, `type="a"`) {
			t.Error("a type that the process does not know has a label")
		}
	})
}

func TestASilentDatabaseIsAMetric(t *testing.T) {
	t.Parallel()
	proxy, err := faultnet.Start(testenv.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	s := servetest.Start(t, servetest.Options{Database: servetest.Database(proxy.URL()), File: servetest.File(t, ""), Roles: "api"})
	defer proxy.Close()
	proxy.Blackhole()
	if scrape := await(t, s, "onceward_database_read_failed 1"); strings.Contains(scrape, "onceward_jobs{") || !strings.Contains(scrape, "onceward_duplicates_total{") {
		t.Errorf("want counters and no stale gauge in %s", scrape)
	}
}

// No process is left to remove the row of the last one, and that is when the alert is needed.
func TestTheLastProcessToDieIsNotCounted(t *testing.T) {
	t.Parallel()
	db := servetest.SQLite(t)
	s := servetest.Start(t, servetest.Options{Database: db, File: servetest.File(t, ""), Roles: "api"})
	db.Expect(t, "INSERT INTO onceward_processes (id, host, pid, started_at, seen_at, beats) VALUES (1, 'gone', 1, 1, 1, 1) RETURNING host", "gone")
	servetest.Contains(t, s.Get("/metrics").Body, "onceward_processes 0\n")
}

func TestCountingAllocatesNothing(t *testing.T) {
	m := metrics.New("a")
	commit := onceward.Commit{Jobs: []onceward.Observation{{Type: "a", Outcome: "completed", Latency: time.Second}, {Type: "x", Outcome: "stored"}}}
	if n := testing.AllocsPerRun(100, func() { m.OnCommit(commit) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
