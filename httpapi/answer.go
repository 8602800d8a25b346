package httpapi

import (
	"net/http"
	"strconv"

	"github.com/onceward/onceward/internal/view"
)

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
		err = c.share.raise(len(body))
	}
	if err == nil {
		write(c.w, status, "application/json", body)
	}
	return err
}
