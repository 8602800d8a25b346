package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/singleflight"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/view"
)

// readWait is well below Prometheus's default timeout of ten seconds.
const readWait = 3 * time.Second

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	readFailed = describe("onceward_database_read_failed", "1 if this scrape could not read the database, and so has no other gauge.")
	jobs       = describe("onceward_jobs", "Jobs that have each status now.", "type", "status")
	paused     = describe("onceward_paused", "1 if the job type is paused.", "type")
	oldestDue  = describe("onceward_oldest_due_job_age_seconds", "How long a due job has been waiting for a worker.", "type")
	outbox     = describe("onceward_outbox_events", "Events that the broker has not confirmed, up to 100,000.")
	refused    = describe("onceward_outbox_refused_events", "Unsent events that the broker has turned down.")
	outboxLag  = describe("onceward_outbox_lag_seconds", "The age of the oldest unsent event.")
	processes  = describe("onceward_processes", "Processes that are running as a worker or a dispatcher.")
)

// gauges reads what all processes share.
type gauges struct {
	metrics *Metrics
	app     *onceward.App
	// Scrapes that overlap share one read, so a flood of them takes one connection.
	reads singleflight.Group
}

func (g *gauges) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{readFailed, jobs, paused, oldestDue, outbox, refused, outboxLag, processes} {
		out <- desc
	}
}

func (g *gauges) Collect(out chan<- prometheus.Metric) {
	values, err, _ := g.reads.Do("", func() (any, error) { return g.read() })
	if err != nil {
		out <- gauge(readFailed, 1)
		return
	}
	for _, value := range values.([]prometheus.Metric) {
		out <- value
	}
}

func (g *gauges) read() ([]prometheus.Metric, error) {
	ctx, cancel := context.WithTimeout(context.Background(), readWait)
	defer cancel()
	stats, err := g.app.Stats(ctx, onceward.AllTenants)
	if err != nil {
		return nil, err
	}
	system, err := g.app.System(ctx)
	if err != nil {
		return nil, err
	}
	values := []prometheus.Metric{
		gauge(readFailed, 0), gauge(outbox, system.Outbox), gauge(refused, system.Refused),
		gauge(outboxLag, age(system.OldestEvent)), gauge(processes, view.Alive(system.Processes)),
	}
	for typ, t := range g.byLabel(stats, system) {
		values = append(values, gauge(paused, t.paused, typ), gauge(oldestDue, t.waited, typ))
		for i, status := range statuses {
			values = append(values, gauge(jobs, t.jobs[i], typ, string(status)))
		}
	}
	return values, nil
}

var statuses = [...]onceward.Status{onceward.Pending, onceward.Retrying, onceward.Completed, onceward.Failed, onceward.Cancelled}

// total sums up the types that have one label.
type total struct {
	jobs   [len(statuses)]int64
	paused int
	waited float64
}

func (g *gauges) byLabel(stats onceward.Stats, system onceward.System) map[string]*total {
	totals := map[string]*total{}
	for typ := range g.metrics.types {
		totals[typ] = &total{}
	}
	for _, s := range stats.Types {
		t := totals[g.metrics.label(s.Type)]
		for i, n := range [...]int64{s.Pending, s.Retrying, s.Completed, s.Failed, s.Cancelled} {
			t.jobs[i] += n
		}
		if s.Paused {
			t.paused = 1
		}
		t.waited = max(t.waited, age(system.OldestDue[s.Type]))
	}
	return totals
}

func age(since time.Time) float64 {
	if since.IsZero() {
		return 0
	}
	return max(time.Since(since).Seconds(), 0)
}

func gauge[N int | int64 | float64](desc *prometheus.Desc, value N, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}
