package httpapi

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/jsondoc"
	"github.com/onceward/onceward/internal/view"
)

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
	if s.Tenant, err = c.caller.Tenant(s.Tenant); err != nil {
		return err
	}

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
	} else if s.OrderKey != "" {
		// Only the database knows what the job waits for. It is stored, so a failure here refuses nothing.
		stored, _ := a.app.Get(ctx, receipt.ID)
		record = cmp.Or(stored, record)
	}
	// RequestURI still has any prefix that was stripped on the way here.
	path, _, _ := strings.Cut(cmp.Or(c.r.RequestURI, c.r.URL.Path), "?")
	c.w.Header().Set("Location", path+"/"+receipt.ID.String())
	return c.answer(status, view.Job(a.hold(c, record)))
}

// newRecord is a job as it has just been stored.
func newRecord(s onceward.Submission, receipt onceward.Receipt) *onceward.Record {
	record := &onceward.Record{
		ID: receipt.ID, Tenant: s.Tenant, Type: s.Type, Key: s.Key, Status: onceward.Pending,
		Payload: s.Payload, CreatedAt: receipt.CreatedAt, RunAt: receipt.CreatedAt, OrderKey: s.OrderKey, Priority: s.Priority,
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

func parseSubmission(body []byte) (s onceward.Submission, err error) {
	f, err := parseFields(body, `{"type": "credit", "payload": {}}`, "type", "payload", "run_at", "order_key", "priority", "tenant")
	switch s.Payload = f["payload"]; {
	case err != nil:
		return s, err
	case f["type"].Kind() != '"':
		return s, refuse(http.StatusBadRequest, "the field type is missing, or is not a string")
	case s.Payload == nil:
		return s, refuse(http.StatusBadRequest, "the field payload is missing")
	}
	s.Type, _ = jsondoc.Text(f["type"])
	if s.OrderKey, _ = jsondoc.Text(f["order_key"]); f.given("order_key") && s.OrderKey == "" {
		return s, refuse(http.StatusBadRequest, "order_key must be a number, or a string that is not empty")
	}
	if s.Tenant, _ = jsondoc.Text(f["tenant"]); f.given("tenant") && f["tenant"].Kind() != '"' {
		return s, refuse(http.StatusBadRequest, "the field tenant is not a string")
	}
	if f.given("priority") {
		text, _, _ := jsondoc.Decimal(f["priority"])
		if s.Priority, err = strconv.Atoi(text); err != nil {
			return s, refuse(http.StatusBadRequest, "priority must be a whole number from -2 to 2")
		}
	}
	if f.given("run_at") {
		text, _ := jsondoc.Text(f["run_at"])
		s.RunAt, err = parseTime("run_at", cmp.Or(text, string(f["run_at"])))
	}
	return s, err
}
