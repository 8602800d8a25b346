// Package metrics reports an App to Prometheus.
//
//	m := metrics.New("credit", "notify")
//	app, err := onceward.New(ctx, store, onceward.Config{OnCommit: m.OnCommit})
//	mux.Handle("/metrics", m.Handler(app))
//
// Counters and histograms are those of one process: add them up. Gauges are read from the database,
// so every process reports the same: take their maximum.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/onceward/onceward"
)

// other is the label of the types that New was not given, and of messages that matched no type. SQL
// can submit a job of any type, so labelling each would put no bound on the series.
const other = "(other)"

// Metrics counts what a process commits. It is safe for concurrent use.
type Metrics struct {
	// types never changes, so that counting a job takes no lock and no allocation.
	types                 map[string]series
	groupSize, commitTime prometheus.Histogram
	counted               []prometheus.Collector
}

// series are those of one job type.
type series struct {
	outcomes map[string]prometheus.Counter
	latency  prometheus.Observer
}

// New returns Metrics that label the named job types.
func New(types ...string) *Metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	outcomes := counter("onceward_job_outcomes_total", "What this process's commits did with jobs.", "type", "outcome")
	duplicates := counter("onceward_duplicates_total", "Repeated deliveries that this process absorbed.", "type")
	conflicts := counter("onceward_conflicts_total", "Keys that came to this process again with another payload.", "type")
	latency := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "onceward_job_latency_seconds", Help: "From a message's arrival, or a stored job's due time, to the commit of its run.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60, 300, 1800},
	}, []string{"type"})
	m := &Metrics{
		types: map[string]series{},
		groupSize: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "onceward_commit_group_size", Help: "Jobs in one transaction.", Buckets: prometheus.ExponentialBuckets(1, 2, 11),
		}),
		commitTime: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "onceward_commit_duration_seconds", Help: "How long a transaction of jobs took.", Buckets: prometheus.ExponentialBuckets(.0005, 2, 15),
		}),
	}
	m.counted = []prometheus.Collector{outcomes, duplicates, conflicts, latency, m.groupSize, m.commitTime}
	for _, typ := range append([]string{other}, types...) {
		s := series{
			outcomes: map[string]prometheus.Counter{"duplicate": duplicates.WithLabelValues(typ), "conflict": conflicts.WithLabelValues(typ)},
			latency:  latency.WithLabelValues(typ),
		}
		for _, outcome := range []string{"stored", "completed", "retrying", "failed", "deferred", "cancelled"} {
			s.outcomes[outcome] = outcomes.WithLabelValues(typ, outcome)
		}
		m.types[typ] = s
	}
	return m
}

func (m *Metrics) label(typ string) string {
	if _, known := m.types[typ]; known {
		return typ
	}
	return other
}

// OnCommit is for onceward.Config.
func (m *Metrics) OnCommit(c onceward.Commit) {
	if len(c.Jobs) == 0 {
		return
	}
	m.groupSize.Observe(float64(len(c.Jobs)))
	m.commitTime.Observe(c.Took.Seconds())
	for _, job := range c.Jobs {
		s := m.types[m.label(job.Type)]
		if counter := s.outcomes[job.Outcome]; counter != nil {
			counter.Inc()
		}
		if job.Latency > 0 {
			s.latency.Observe(job.Latency.Seconds())
		}
	}
}

// Register adds the metrics to a registry of your own. Each scrape reads the App's database.
func (m *Metrics) Register(registry prometheus.Registerer, app *onceward.App) error {
	for _, collector := range m.counted {
		if err := registry.Register(collector); err != nil {
			return err
		}
	}
	return registry.Register(&gauges{metrics: m, app: app})
}

// Handler serves these metrics, with those of the Go runtime and the process. It authenticates nobody:
// see httpapi.Shared.
func (m *Metrics) Handler(app *onceward.App) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	_ = m.Register(registry, app) // a new registry has no names to clash with
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
