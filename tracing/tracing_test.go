package tracing_test

import (
	"fmt"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
)

func TestOneTraceRunsFromHTTPThroughTheBrokerToTheCommit(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		const traceID, caller = "0123456789abcdef0123456789abcdef", "0123456789abcdef"
		spans, b := tracetest.NewSpanRecorder(), servetest.Dial(t)
		s := b.Start(servetest.Options{Database: db, Traces: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), File: servetest.File(t, fmt.Sprintf(`
setup = "CREATE TABLE notes (n bigint)"
handlers.order.publish.routing_key = %[1]q
handlers.ship = { consume.queue = %[1]q, sql.run = "INSERT INTO notes VALUES (@n)" }`, b.Queue()))}, "order", "ship")
		ended := func(name string, n int) (found []sdktrace.ReadOnlySpan) {
			testenv.Eventually(t, "the span "+name, func() bool {
				found = nil
				for _, span := range spans.Ended() {
					if span.Name() == name {
						found = append(found, span)
					}
				}
				return len(found) == n
			})
			return found
		}

		s.Submit("order", "k", `{"n": 1}`, "traceparent: 00-"+traceID+"-"+caller+"-01")
		parent := caller
		for _, step := range [][2]string{{"POST /api/v1/jobs", "202"}, {"process order", "completed"}, {"process ship", "completed"}} {
			span := ended(step[0], 1)[0]
			if span.SpanContext().TraceID().String() != traceID || span.Parent().SpanID().String() != parent {
				t.Errorf("%s is in the trace %s, under %s and not %s", step[0], span.SpanContext().TraceID(), span.Parent().SpanID(), parent)
			}
			if last := span.Attributes()[len(span.Attributes())-1]; last.Value.String() != step[1] {
				t.Errorf("%s ended with %s", step[0], last.Value.String())
			}
			parent = span.SpanContext().SpanID().String()
		}
		db.Expect(t, "SELECT n FROM notes", "1")

		s.Submit("order", "bad", `{}`, "traceparent: nonsense")
		failed := ended("process ship", 2)[1]
		if servetest.Contains(t, fmt.Sprint(failed.Status()), "Error", "cannot bind @n"); failed.SpanContext().TraceID().String() == traceID {
			t.Error("two requests share a trace")
		}
	})
}
