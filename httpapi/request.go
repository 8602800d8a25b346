package httpapi

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/jsondoc"
)

// envelopeRoom is what a body may hold beside its payload.
const envelopeRoom = 16 << 10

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

// fields are the members of a request's body.
type fields map[string]jsontext.Value

func (f fields) given(name string) bool { return f[name] != nil && f[name].Kind() != 'n' }

func parseFields(body []byte, example string, known ...string) (f fields, err error) {
	if err := jsondoc.Check(body); err != nil {
		return nil, refuse(http.StatusBadRequest, "%s", err)
	}
	if json.Unmarshal(jsondoc.Trim(body), &f) != nil {
		return nil, refuse(http.StatusBadRequest, "the body must be an object, such as %s", example)
	}
	var unknown []string
	for name := range f {
		if !slices.Contains(known, name) {
			unknown = append(unknown, name)
		}
	}
	if slices.Sort(unknown); unknown != nil {
		return nil, refuse(http.StatusBadRequest, "the body has unknown fields %.100q: it takes %s", unknown[:min(len(unknown), 10)], strings.Join(known, ", "))
	}
	return f, nil
}

// readQuery fills in the parameters, and returns the tenant that the request is about. It refuses
// what it does not know, since a misspelt filter would list every job.
func (c *call) readQuery(into map[string]*string) (tenant string, err error) {
	query, err := url.ParseQuery(c.r.URL.RawQuery)
	if err != nil {
		return "", refuse(http.StatusBadRequest, "the query is malformed: %s", err)
	}
	into["tenant"] = &tenant
	for name, values := range query {
		switch {
		case into[name] == nil:
			return "", refuse(http.StatusBadRequest, "unknown parameter %.60q: this route takes %s", name, strings.Join(slices.Sorted(maps.Keys(into)), ", "))
		case len(values) > 1:
			return "", refuse(http.StatusBadRequest, "the parameter %s is given more than once", name)
		}
		*into[name] = values[0]
	}
	return c.caller.Tenant(tenant)
}

// parseTime gives the zero time for no text.
func parseTime(name, text string) (time.Time, error) {
	at, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	if err != nil && text != "" {
		return at, refuse(http.StatusBadRequest, `%s must be an RFC 3339 time with its zone, such as "2030-01-31T09:00:00Z", not %.60q`, name, text)
	}
	return at, nil
}
