package engine

import (
	"context"
	"maps"
	"time"
)

// Commit describes one transaction, for metrics.
type Commit struct {
	Took time.Duration
	Jobs []Observation
}

// Observation is what a commit did with one job.
type Observation struct {
	Type string
	// Outcome is "stored", "completed", "retrying", "failed", "deferred" (snoozed, or interrupted with
	// no attempt spent), "cancelled", "duplicate" or "conflict".
	Outcome string
	// Latency runs from the message's arrival, or the stored job's due time, to the commit. It is zero
	// if no handler ran.
	Latency time.Duration
}

// Tracer follows jobs with W3C trace context.
type Tracer interface {
	// Traceparent returns that of the span in ctx, or "".
	Traceparent(ctx context.Context) string
	// Start begins the span of a run. end is called after the run's commit, with an Outcome and the
	// failure's text, or with "abandoned" if the run was not committed.
	Start(ctx context.Context, run Span) (spanCtx context.Context, end func(outcome, failure string))
}

// Span is a run that is about to start.
type Span struct {
	ID                ID
	Tenant, Type, Key string
	Attempt           int
	// Traceparent is that of whoever submitted or published the job, or "".
	Traceparent string
}

const traceHeader = "traceparent"

// outcomeName says what the last transaction did with j, or "" for nothing.
func (j *job) outcomeName() string {
	switch {
	case j.counted():
		return "duplicate"
	case j.conflicted():
		return "conflict"
	case !j.won:
		return ""
	case j.try.status.Ended() || j.try.attempts > j.attempts:
		return string(j.try.status)
	case j.worker != nil:
		return "deferred"
	}
	return "stored"
}

func (e *Engine) observe(t *txn) {
	if e.OnCommit == nil {
		return
	}
	at := e.now()
	c := Commit{Took: at.sub(t.at), Jobs: make([]Observation, 0, len(t.jobs))}
	for _, j := range t.everyone() {
		o := Observation{Type: j.typ, Outcome: j.outcomeName()}
		if j.worker != nil {
			o.Latency = max(at.sub(j.arrived), 0)
		}
		if o.Outcome != "" {
			c.Jobs = append(c.Jobs, o)
		}
	}
	e.OnCommit(c)
}

func (e *Engine) traceparent(ctx context.Context) string {
	if e.Tracer == nil {
		return ""
	}
	return e.Tracer.Traceparent(ctx)
}

// traced starts the run's span, and returns the context for its handler.
func (r *Run) traced() context.Context {
	e := r.node.e
	if e.Tracer == nil {
		return r.ctx
	}
	parent := r.trace
	if r.Message != nil && r.Message.Headers[traceHeader] != "" {
		parent = r.Message.Headers[traceHeader]
	}
	ctx, end := e.Tracer.Start(r.ctx, Span{ID: r.ID, Tenant: r.Tenant, Type: r.Type, Key: r.Key, Attempt: r.Attempt, Traceparent: parent})
	own := e.traceparent(ctx)
	r.amend(nil, func(*effects) { r.trace, r.endSpan = own, end })
	return ctx
}

func (j *job) finishSpan(err error) {
	if j.endSpan == nil {
		return
	}
	if outcome := j.outcomeName(); err == nil && outcome != "" {
		j.endSpan(outcome, j.try.reason)
	} else {
		j.endSpan("abandoned", "")
	}
	j.endSpan = nil
}

// withTrace gives an event a traceparent, unless it has one.
func withTrace(ev Event, trace string) Event {
	if trace != "" && ev.Headers[traceHeader] == "" {
		headers := map[string]string{traceHeader: trace}
		maps.Copy(headers, ev.Headers)
		ev.Headers = headers
	}
	return ev
}
