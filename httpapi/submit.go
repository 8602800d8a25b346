package httpapi

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/jsondoc"
)

// envelopeRoom is what a body may hold beside its payload.
const envelopeRoom = 16 << 10

func (a *API) submit(c *call) error {
	key, err := idempotencyKey(c.r.Header)
	if err != nil {
		return err
	}
	body, err := c.readBody(a.app.MaxPayload())
	if err != nil {
		return err
	}
	s, err := parseSubmission(body)
	if err != nil {
		return err
	}
	s.Key = key

	ctx, cancel := c.database()
	defer cancel()
	receipt, err := a.app.Submit(ctx, s)
	if err != nil {
		return err
	}
	status, record := http.StatusAccepted, newRecord(s, receipt)
	if !receipt.New {
		if record, err = a.app.Get(ctx, receipt.ID); err != nil {
			return err
		}
		status = http.StatusOK
		c.w.Header().Set("Idempotent-Replayed", "true")
	}
	// RequestURI still has any prefix that was stripped on the way here.
	path, _, _ := strings.Cut(cmp.Or(c.r.RequestURI, c.r.URL.Path), "?")
	c.w.Header().Set("Location", path+"/"+receipt.ID.String())
	return c.answer(status, viewOf(a.hold(c, record)))
}

// newRecord is a job as it has just been stored.
func newRecord(s onceward.Submission, receipt onceward.Receipt) *onceward.Record {
	record := &onceward.Record{
		ID: receipt.ID, Tenant: s.Tenant, Type: s.Type, Key: s.Key, Status: onceward.Pending,
		Payload: s.Payload, CreatedAt: receipt.CreatedAt, RunAt: receipt.CreatedAt,
	}
	if s.RunAt.After(record.RunAt) {
		record.RunAt = s.RunAt.UTC().Truncate(time.Microsecond)
	}
	return record
}

// A quoted key is a Structured Fields string, in which only \" and \\ are escapes.
var (
	quotedKey = regexp.MustCompile(`^"([^"\\]|\\["\\])*"$`)
	unescaper = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

func idempotencyKey(header http.Header) (string, error) {
	values := header.Values("Idempotency-Key")
	switch {
	case len(values) > 1:
		return "", refuse(http.StatusBadRequest, "there is more than one Idempotency-Key header")
	case len(values) == 0 || values[0] == "" || values[0] == `""`:
		return "", refuse(http.StatusBadRequest, "the Idempotency-Key header is missing or empty")
	case values[0][0] != '"':
		return values[0], nil
	case !quotedKey.MatchString(values[0]):
		return "", refuse(http.StatusBadRequest, `the Idempotency-Key begins with a quote, so it must end with one, and write a " or \ inside as \" or \\`)
	}
	return unescaper.Replace(values[0][1 : len(values[0])-1]), nil
}

func (c *call) readBody(maxPayload int) ([]byte, error) {
	limit := int64(maxPayload) + envelopeRoom
	tooLarge := func() error {
		return refuse(http.StatusRequestEntityTooLarge, "the body is too large: the limit on a payload is %d bytes", maxPayload)
	}
	if c.r.ContentLength > limit {
		return nil, tooLarge()
	}
	body, err := io.ReadAll(metered{http.MaxBytesReader(c.w, c.r.Body, limit), &c.share})
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge()
	} else if err != nil && !errors.Is(err, errOverloaded) {
		return nil, refuse(http.StatusBadRequest, "the body did not arrive in full")
	}
	return body, err
}

func parseSubmission(body []byte) (s onceward.Submission, err error) {
	if err := jsondoc.Check(body); err != nil {
		return s, refuse(http.StatusBadRequest, "%s", err)
	}
	var fields map[string]jsontext.Value
	if json.Unmarshal(jsondoc.Trim(body), &fields) != nil {
		return s, refuse(http.StatusBadRequest, `the body must be an object, such as {"type": "credit", "payload": {}}`)
	}
	take := func(name string) jsontext.Value {
		defer delete(fields, name)
		return fields[name]
	}
	given := func(v jsontext.Value) bool { return v != nil && v.Kind() != 'n' }
	typ, runAt, orderKey := take("type"), take("run_at"), take("order_key")
	s.Payload = take("payload")
	switch {
	case len(fields) > 0:
		unknown := slices.Sorted(maps.Keys(fields))
		return s, refuse(http.StatusBadRequest, "the body has unknown fields %.100q: it takes type, payload and run_at", unknown[:min(len(unknown), 10)])
	case given(orderKey):
		return s, refuse(http.StatusBadRequest, "order_key is not supported over HTTP, and without it jobs run in no set order")
	case typ.Kind() != '"':
		return s, refuse(http.StatusBadRequest, "the field type is missing, or is not a string")
	case s.Payload == nil:
		return s, refuse(http.StatusBadRequest, "the field payload is missing")
	}
	s.Type, _ = jsondoc.Text(typ)
	if given(runAt) {
		text, _ := jsondoc.Text(runAt)
		if s.RunAt, err = time.Parse(time.RFC3339, strings.ToUpper(text)); err != nil {
			return s, refuse(http.StatusBadRequest, `run_at must be an RFC 3339 time with its zone, such as "2030-01-31T09:00:00Z", not %.60q`, cmp.Or(text, string(runAt)))
		}
	}
	return s, nil
}
