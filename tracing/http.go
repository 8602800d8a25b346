package tracing

import (
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Middleware gives each request a span, which continues its traceparent header if it has one. The
// jobs that next submits with the request's context belong to that trace.
func Middleware(provider trace.TracerProvider, next http.Handler) http.Handler {
	spans := provider.Tracer(scope)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, span := spans.Start(w3c.Extract(r.Context(), propagation.HeaderCarrier(r.Header)), r.Method,
			trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(attribute.String("http.request.method", r.Method)))
		defer span.End()
		answer, r := &recorder{w, http.StatusOK}, r.WithContext(ctx)
		next.ServeHTTP(answer, r)
		// A ServeMux has by now noted its pattern, which may begin with a method and a host.
		if i := strings.IndexByte(r.Pattern, '/'); i >= 0 {
			span.SetName(r.Method + " " + r.Pattern[i:])
			span.SetAttributes(attribute.String("http.route", r.Pattern[i:]))
		}
		span.SetAttributes(attribute.Int("http.response.status_code", answer.status))
		if answer.status >= http.StatusInternalServerError {
			span.SetStatus(codes.Error, "")
		}
	})
}

type recorder struct {
	http.ResponseWriter
	status int
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Unwrap lets http.ResponseController reach the connection's deadlines.
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
