package view

import (
	"context"
	"errors"
	"net/http"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/access"
)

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

// Status gives an error's HTTP status, and the text to show for it. Only a client's own error keeps
// its text, since any other may describe the database.
func Status(err error) (status int, text string) {
	for _, known := range clientErrors {
		if errors.Is(err, known.err) {
			return known.status, err.Error()
		}
	}
	if errors.Is(err, onceward.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return http.StatusServiceUnavailable, "the database is unavailable; it is safe to send the same request again"
	}
	return http.StatusInternalServerError, "the request failed; the server's log has the cause"
}
