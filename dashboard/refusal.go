package dashboard

import (
	"errors"
	"net/http"

	"github.com/onceward/onceward/internal/view"
)

// refusal is an error as a page shows it.
type refusal struct {
	Status int
	Text   string
}

func (r refusal) Error() string { return r.Text }

func (r refusal) Title() string { return http.StatusText(r.Status) }

// explain gives what a page may say of an error, and logs what it may not.
func (v *visit) explain(err error) refusal {
	if r, ok := errors.AsType[refusal](err); ok {
		return r
	}
	status, text := view.Status(err)
	if status >= http.StatusInternalServerError && v.r.Context().Err() == nil {
		v.cfg.Logger.Warn("a dashboard request failed", "path", v.r.URL.Path, "error", err)
	}
	return refusal{status, text}
}

func (v *visit) fail(err error) {
	r := v.explain(err)
	if r.Status == http.StatusUnauthorized {
		v.w.Header().Set("WWW-Authenticate", `Basic realm="Onceward: give a token as the password", charset="UTF-8"`)
	}
	v.query = nil // no notice of success above a failure
	if v.showAs(r.Status, "refusal", r) != nil {
		http.Error(v.w, r.Text, r.Status)
	}
}
