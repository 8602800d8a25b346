package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/access"
	"github.com/onceward/onceward/internal/view"
)

// problem is an error as RFC 9457 writes it.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func (p *problem) Error() string { return p.Detail }

func refuse(status int, format string, args ...any) *problem {
	return &problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

// clientErrors are the only ones whose text is shown. Any other may describe the database.
var clientErrors = []struct {
	err    error
	status int
}{
	{onceward.ErrRejected, http.StatusUnprocessableEntity}, // first, since it wraps whatever Validate returned
	{onceward.ErrUnknownType, http.StatusUnprocessableEntity},
	{onceward.ErrInvalid, http.StatusBadRequest},
	{access.ErrUnauthorized, http.StatusUnauthorized},
	{access.ErrForbidden, http.StatusForbidden},
	{onceward.ErrNotFound, http.StatusNotFound},
	{onceward.ErrConflict, http.StatusConflict},
	{onceward.ErrState, http.StatusConflict},
	{onceward.ErrTooLarge, http.StatusRequestEntityTooLarge},
}

func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	for _, known := range clientErrors {
		if errors.Is(err, known.err) {
			return refuse(known.status, "%s", err)
		}
	}
	if errors.Is(err, onceward.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return refuse(http.StatusServiceUnavailable, "the database is unavailable; send the same request again")
	}
	return refuse(http.StatusInternalServerError, "the request failed; the server's log has the cause")
}

// Error answers with the status and the application/problem+json body that the API gives an App's
// error. It shows the text only of errors that are the client's own.
func Error(w http.ResponseWriter, err error) {
	p := problemOf(err)
	switch p.Status {
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="onceward"`)
	}
	body, _ := encode(p) // strings and a number always encode
	write(w, p.Status, "application/problem+json", body)
}

func encode(value any) ([]byte, error) {
	body, err := view.Marshal(value)
	return append(body, '\n'), err
}

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has left needs no answer
}

// answer sends JSON. Only a read can still be refused for its size: a change has been made by now.
func (c *call) answer(status int, value any) error {
	body, err := encode(value)
	if err == nil && c.r.Method != http.MethodPost {
		err = c.share.take(len(body))
	}
	if err == nil {
		write(c.w, status, "application/json", body)
	}
	return err
}
