// Package declared turns the handlers of a config file into job types, through the public API alone.
package declared

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/jsondoc"
	"github.com/onceward/onceward/internal/sqltext"
)

type job = onceward.Job[[]byte]

// Handlers are a config's handlers, checked as far as they can be with no database.
type Handlers []*handler

type handler struct {
	config.Handler
	schema  *schema
	script  *script
	webhook *webhook
}

// Compile reads the handlers' schemas, and judges their SQL and secrets.
func Compile(cfg *config.Config) (Handlers, error) {
	var handlers Handlers
	var errs []error
	for _, declared := range cfg.Handlers {
		h, err := compile(declared, cfg.Database.Dialect)
		handlers, errs = append(handlers, h), append(errs, err)
	}
	return handlers, errors.Join(errs...)
}

func compile(declared config.Handler, dialect sqltext.Dialect) (*handler, error) {
	h := &handler{Handler: declared}
	var badSchema, badSQL, badWebhook error
	if h.Schema.Value != "" {
		if h.schema, badSchema = compileSchema(h.Schema.Value); badSchema != nil {
			badSchema = h.Schema.At.Errorf("%w", badSchema)
		}
	}
	h.script, badSQL = compileScript(declared, dialect)
	if h.Webhook != nil {
		h.Concurrency = cmp.Or(h.Concurrency, webhookConcurrency)
		h.webhook, badWebhook = newWebhook(h.Webhook, h.Concurrency)
	}
	return h, errors.Join(badSchema, badSQL, badWebhook)
}

// Register adds the handlers to an App. Each mistake names its place.
func (hs Handlers) Register(app *onceward.App) error {
	asIs := func(body []byte) ([]byte, error) { return body, nil } // nothing here changes a body, so none is copied
	// A mistake belongs to the setting after which it first shows. It may yet go: until all the
	// handlers are there, a new one seems to have replaced those that follow it.
	places := map[string]config.Place{}
	check := func(at config.Place) (standing []error) {
		err := app.Check()
		if err == nil {
			return nil
		}
		for mistake := range strings.SplitSeq(err.Error(), "\n") {
			places[mistake] = cmp.Or(places[mistake], at)
			standing = append(standing, places[mistake].Errorf("%s", mistake))
		}
		return standing
	}
	var mistakes []error
	for _, h := range hs {
		t := onceward.Handle(app, h.Name, h.handle, h.options()...).Codec(asIs, asIs)
		mistakes = check(h.At)
		for _, s := range h.Schedules {
			t.Schedule(s.Schedule, s.Payload)
			mistakes = check(s.At)
		}
		for _, source := range h.Consume {
			t.Consume(source.Value)
			mistakes = check(source.At)
		}
	}
	return errors.Join(mistakes...)
}

// Example returns a job type and a payload from the examples of its schema, if there is one.
func (hs Handlers) Example() (name string, payload []byte) {
	for _, h := range hs {
		if h.schema != nil && h.schema.example != nil {
			return h.Name, h.schema.example
		}
	}
	return "", nil
}

func (h *handler) options() []onceward.Option {
	options := []onceward.Option{
		onceward.MaxAttempts(h.MaxAttempts), onceward.Backoff(h.Backoff), onceward.Timeout(h.Timeout),
		onceward.Concurrency(h.Concurrency), onceward.RetryFor(h.RetryFor), onceward.OnFailure(h.OnFailure),
		onceward.Compare(h.Compare...), onceward.MaxRunning(h.MaxRunning), onceward.Rate(h.Rate, h.RatePer),
		onceward.KeepPayloads(h.KeepPayloads), onceward.KeepKeys(h.KeepKeys),
		onceward.Formerly(h.Formerly), onceward.UnrelatedTo(h.UnrelatedTo...),
	}
	if h.KeepMessages {
		options = append(options, onceward.KeepMessages())
	}
	if h.schema != nil {
		options = append(options, onceward.Validate(h.schema.validate))
	}
	return options
}

func (h *handler) handle(ctx context.Context, j *job) error {
	if err := h.script.queue(j); err != nil {
		return onceward.Permanent(err)
	}
	// The events come first, so that a payload without their order key makes no call.
	for _, event := range h.Publish {
		var err error
		if event.OrderKey, err = orderKey(j, event.OrderKey); err != nil {
			return onceward.Permanent(err)
		}
		if event.Body == nil {
			event.Body, event.ContentType = payload(j), cmp.Or(event.ContentType, sentType(j))
		}
		j.PublishEvent(event)
	}
	if h.webhook != nil {
		return h.webhook.call(ctx, j)
	}
	return nil
}

// orderKey gives the value that a JSON Pointer selects, and any other setting as it is.
func orderKey(j *job, setting string) (string, error) {
	if !strings.HasPrefix(setting, "/") {
		return setting, nil
	}
	pointer, _ := jsondoc.ParsePointer(setting) // the config has checked it
	picked, err := jsondoc.Pick(j.Body, []jsondoc.Pointer{pointer})
	if err != nil {
		return "", fmt.Errorf("cannot read the event's order key from the payload: %w", err)
	}
	key, _ := jsondoc.Text(picked[0])
	if key == "" {
		return "", fmt.Errorf("the payload has no string or number at %s for the event's order key", setting)
	}
	return key, nil
}

// payload is the body to pass on: as it was sent, but for a byte-order mark before JSON, which
// PostgreSQL and most other readers refuse.
func payload(j *job) []byte {
	if trimmed := jsondoc.Trim(j.Body); len(trimmed) < len(j.Body) && jsondoc.Check(j.Body) == nil {
		return trimmed
	}
	return j.Body
}

// sentType is the content type that the producer gave, if any.
func sentType(j *job) string {
	if j.Message == nil {
		return ""
	}
	return j.Message.ContentType
}
