// Package tracing follows jobs with OpenTelemetry: from a request, through the database, the outbox
// and the broker, to each commit.
//
//	app, err := onceward.New(ctx, store, onceward.Config{Tracer: tracing.New(provider)})
//	mux.Handle("/api/", tracing.Middleware(provider, httpapi.New(app, httpapi.Config{})))
//
// Only the traceparent is stored with a job: tracestate and baggage end at the submission.
package tracing

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward"
)

const (
	scope  = "github.com/onceward/onceward/tracing"
	header = "traceparent"
)

var w3c propagation.TraceContext

type tracer struct{ spans trace.Tracer }

// New returns a Tracer for onceward.Config. Each run of a job is a span, which ends at its commit.
func New(provider trace.TracerProvider) onceward.Tracer { return tracer{provider.Tracer(scope)} }

func (tracer) Traceparent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	w3c.Inject(ctx, carrier)
	return carrier[header]
}

func (t tracer) Start(ctx context.Context, run onceward.Span) (context.Context, func(outcome, failure string)) {
	// A job with no parent starts a trace, whatever span was current when App.Run was called.
	ctx = w3c.Extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), propagation.MapCarrier{header: run.Traceparent})
	ctx, span := t.spans.Start(ctx, "process "+run.Type, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
		attribute.Stringer("onceward.job.id", run.ID),
		attribute.String("onceward.job.type", run.Type),
		attribute.String("onceward.job.key", run.Key),
		attribute.String("onceward.job.tenant", run.Tenant),
		attribute.Int("onceward.job.attempt", run.Attempt),
	))
	return ctx, func(outcome, failure string) {
		span.SetAttributes(attribute.String("onceward.job.outcome", outcome))
		if outcome == "retrying" || outcome == "failed" || outcome == "conflict" {
			span.SetStatus(codes.Error, failure)
		}
		span.End()
	}
}
