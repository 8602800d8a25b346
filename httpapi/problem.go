package httpapi

import (
	"errors"
	"fmt"
	"net/http"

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

func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	status, text := view.Status(err)
	return refuse(status, "%s", text)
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
