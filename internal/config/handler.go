package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/jsondoc"
)

// Handler is a job type that the file declares.
type Handler struct {
	At   Place
	Name string
	// Formerly and UnrelatedTo say whether a name that the database has not seen is an old type's.
	Formerly    string
	UnrelatedTo []string

	Schema                     Located[string]
	MaxAttempts, Concurrency   int
	Backoff, Timeout, RetryFor time.Duration
	OnFailure                  string
	Fields                     map[string]Located[jsondoc.Pointer]
	Compare                    []string

	// MaxRunning, and Rate runs in each RatePer, hold for all processes together.
	MaxRunning, Rate       int
	RatePer                time.Duration
	KeepPayloads, KeepKeys time.Duration
	KeepMessages           bool

	Schedules []Schedule
	Consume   []Located[onceward.Source]
	SQL       []Statement
	Webhook   *Webhook
	// Publish has a nil Body where the payload is to be sent. An OrderKey that begins with a slash
	// is a JSON Pointer into the payload.
	Publish []onceward.Event
}

// Located is a setting that can only be judged later, with the place to blame.
type Located[T any] struct {
	At    Place
	Value T
}

// Statement is SQL with @name parameters.
type Statement struct {
	Run Located[string]
	// Rows is the count of rows that it must affect, or nil for any.
	Rows *int
}

func readHandlers(v value) []Handler {
	followers := map[string]value{}
	byName := v.entries(func(name string, v value) Handler {
		t := v.table()
		followers[name] = t.get("on_failure")
		return readHandler(name, t)
	})
	chain := map[string]int{}
	for name, h := range byName {
		if _, ok := byName[h.OnFailure]; !ok && h.OnFailure != "" {
			followers[name].fail("there is no handler %q", h.OnFailure)
		}
		for ; h.OnFailure != "" && chain[name] <= len(byName); h = byName[h.OnFailure] {
			chain[name]++
		}
		if chain[name] > len(byName) {
			followers[name].fail("the handlers that follow a failure form a loop")
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Handler) int {
		return cmp.Or(cmp.Compare(chain[a.Name], chain[b.Name]), cmp.Compare(a.At.Line, b.At.Line), cmp.Compare(a.Name, b.Name))
	})
}

func readHandler(name string, t *table) Handler {
	schema, webhook := t.get("schema"), t.get("webhook")
	h := Handler{
		At: t.Place, Name: name,
		Formerly:    t.get("formerly").filled(),
		UnrelatedTo: t.get("unrelated_to").each(value.filled),
		Schema:      Located[string]{schema.Place, schema.path()},
		MaxAttempts: t.get("max_attempts").integer(1),
		Concurrency: t.get("concurrency").integer(1),
		Backoff:     t.get("backoff").duration(),
		Timeout:     t.get("timeout").duration(),
		RetryFor:    t.get("retry_for").duration(),
		OnFailure:   t.get("on_failure").filled(),
		Fields: t.get("fields").entries(func(_ string, v value) Located[jsondoc.Pointer] {
			return Located[jsondoc.Pointer]{v.Place, v.pointer()}
		}),
		Compare:      t.get("compare").each(func(v value) string { return v.pointer().String() }),
		MaxRunning:   t.get("max_running").integer(1),
		KeepPayloads: t.get("keep_payloads").duration(),
		KeepKeys:     t.get("keep_keys").duration(),
		KeepMessages: t.get("keep_messages").boolean(),
		Schedules:    t.get("schedule").each(readSchedule),
		Consume:      t.get("consume").each(readSource),
		SQL:          t.get("sql").each(readStatement),
		Webhook:      readWebhook(webhook),
		Publish:      t.get("publish").each(readEvent),
	}
	h.Rate, h.RatePer = readRate(t.get("rate"))
	switch {
	case h.SQL != nil && h.Webhook != nil:
		webhook.fail("a handler has sql or a webhook, not both")
	case h.SQL == nil && h.Webhook == nil && h.Publish == nil:
		t.fail("the handler would complete its jobs with no effect: give it sql, a webhook or publish")
	}
	return h
}

func readStatement(v value) Statement {
	t := v.table()
	run := t.get("run").required()
	s := Statement{Run: Located[string]{run.Place, run.literal()}}
	if rows := t.get("rows"); rows.given() {
		s.Rows = new(rows.integer(0))
	}
	return s
}

func readSource(v value) Located[onceward.Source] {
	t := v.table()
	queue := t.get("queue").required()
	queue.filled()
	return Located[onceward.Source]{v.Place, onceward.Source{
		Queue:    queue.name(),
		Key:      t.get("key").each(readSelector),
		Tenant:   readSelector(t.get("tenant")),
		OrderKey: readSelector(t.get("order_key")),
		Priority: t.get("priority").between(engine.MinPriority, engine.MaxPriority),
		When: t.get("when").entries(func(selector string, v value) string {
			checkSelector(v, selector)
			return v.scalar()
		}),
		Bindings:        t.get("bindings").each(readBinding),
		IgnoreUnmatched: t.get("ignore_unmatched").boolean(),
	}}
}

func readSelector(v value) string {
	selector := v.text()
	if v.given() {
		checkSelector(v, selector)
	}
	return selector
}

var selectorForm = regexp.MustCompile(`^(/([^~]|~[01])*|header:.+|message_id|routing_key)$`)

func checkSelector(v value, selector string) {
	if !selectorForm.MatchString(selector) {
		v.fail(`%q selects nothing: use a JSON Pointer such as "/id", "header:NAME", "message_id" or "routing_key"`, selector)
	}
}

func readBinding(v value) onceward.Binding {
	t := v.table()
	exchange := t.get("exchange").required()
	exchange.filled()
	return onceward.Binding{Exchange: exchange.name(), RoutingKey: t.get("routing_key").name()}
}

func readEvent(v value) onceward.Event {
	t := v.table()
	event := onceward.Event{
		Exchange:       t.get("exchange").name(),
		RoutingKey:     t.get("routing_key").name(),
		ContentType:    t.get("content_type").name(),
		Headers:        t.get("headers").entries(func(_ string, v value) string { return v.scalar() }),
		DropUnroutable: t.get("drop_unroutable").boolean(),
	}
	orderKey := t.get("order_key")
	if event.OrderKey = orderKey.name(); strings.HasPrefix(orderKey.filled(), "/") {
		orderKey.pointer()
	}
	if body := t.get("body"); body.given() {
		event.Body = append([]byte{}, body.text()...)
	}
	if event.Exchange == "" && event.RoutingKey == "" {
		t.get("routing_key").fail("must name a queue, since the event has no exchange")
	}
	return event
}
