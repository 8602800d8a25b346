package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/jsondoc"
)

// maxFailures is how many of a job's latest failures its page shows.
const maxFailures = 50

var errNoJob = fmt.Errorf("%w has this id", onceward.ErrNotFound)

// get is the only way from an id to a job. Another tenant's job is missing, in the same words.
func (v *visit) get(text string) (*onceward.Record, error) {
	id, err := onceward.ParseID(text)
	if err != nil {
		return nil, errNoJob
	}
	job, err := v.app.Get(v.ctx, id)
	if errors.Is(err, onceward.ErrNotFound) || err == nil && !v.caller.MaySee(job.Tenant) {
		return nil, errNoJob
	}
	return job, err
}

func waits(job *onceward.Record) bool { return job.WaitingFor != onceward.ID{} }

type jobPage struct {
	*onceward.Record
	Paused, MayRetry, MayCancel bool
	// Latest are the latest failures, newest first, and Earlier counts the rest.
	Latest  []onceward.Failure
	Earlier int64

	PayloadView, OriginalView, ResultView *body
	// Conflict is set for a message that repeated a key with another payload.
	Conflict *conflict
	// Draft is the payload to correct, and Objection why the last correction was not taken.
	Draft     string
	Editable  bool
	Objection string
}

type conflict struct {
	// First is nil if the job that held the key has been removed, and Payload if it left none.
	First   *onceward.Record
	Payload *body
	difference
}

func (v *visit) job() error {
	job, err := v.get(v.query.Get("id"))
	if err != nil {
		return err
	}
	p, err := v.describe(job)
	if err != nil {
		return err
	}
	return v.show("job", p)
}

func (v *visit) describe(job *onceward.Record) (jobPage, error) {
	earlier := max(0, len(job.Failures)-maxFailures)
	p := jobPage{
		Record: job, Paused: v.paused(job.Type),
		MayRetry:  job.Status != onceward.Pending && job.Status != onceward.Completed,
		MayCancel: job.Status != onceward.Cancelled && job.Status != onceward.Completed,
		Latest:    slices.Clone(job.Failures[earlier:]), Earlier: int64(earlier),
		PayloadView: bodyOf(job.Payload), OriginalView: bodyOf(job.Original), ResultView: bodyOf(job.Result),
	}
	slices.Reverse(p.Latest)
	if p.MayRetry {
		p.Draft, p.Editable = draftOf(job.Payload)
	}
	if job.ConflictsWith == (onceward.ID{}) {
		return p, nil
	}
	first, err := v.get(job.ConflictsWith.String())
	p.Conflict = &conflict{First: first}
	if err == nil && first.Payload != nil && job.Payload != nil {
		p.Conflict.Payload, p.Conflict.difference = bodyOf(first.Payload), differ(first.Payload, job.Payload)
	}
	return p, unlessMissing(err)
}

func (v *visit) download() error {
	job, err := v.get(v.query.Get("id"))
	if err != nil {
		return err
	}
	if job.Payload == nil {
		return refusal{http.StatusNotFound, "This job's payload is not kept."}
	}
	v.w.Header().Set("Content-Type", "application/octet-stream")
	v.w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s.payload"`, job.ID))
	_, _ = v.w.Write(job.Payload) // a browser that has left needs no answer
	return nil
}

func (v *visit) retry() error  { return v.steer("retry", v.app.Retry) }
func (v *visit) cancel() error { return v.steer("cancel", v.app.Cancel) }

func (v *visit) steer(action string, do func(context.Context, onceward.ID) (*onceward.Record, error)) error {
	job, err := v.get(v.query.Get("id"))
	if err != nil {
		return err
	}
	if _, err := do(v.ctx, job.ID); err != nil {
		return err
	}
	v.steered(action, job.ID)
	return nil
}

func (v *visit) steered(action string, id onceward.ID, details ...any) {
	v.record(action, append(details, "job", id.String())...)
	v.redirect(link("job", "id", id, "done", action, "n", 1))
}

// correct retries a job with the form's payload. If that is refused, the form comes back as it was typed.
func (v *visit) correct() error {
	job, err := v.get(v.query.Get("id"))
	if err != nil {
		return err
	}
	// A form spells a line break, the costliest byte, in six.
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, 6*int64(v.app.MaxPayload())+1024)
	if v.r.ParseForm() != nil || !v.r.PostForm.Has("payload") {
		return fmt.Errorf("%w: the form needs a payload of at most %d bytes", onceward.ErrInvalid, v.app.MaxPayload())
	}
	draft := strings.ReplaceAll(v.r.PostForm.Get("payload"), "\r\n", "\n")
	if err = jsondoc.Check([]byte(draft)); err != nil && jsondoc.Check(job.Payload) == nil {
		err = refusal{http.StatusUnprocessableEntity, "The payload was JSON, and this is not: " + err.Error()}
	} else if _, err = v.app.RetryWith(v.ctx, job.ID, []byte(draft)); err == nil {
		v.steered("retry", job.ID, "corrected", true)
		return nil
	}
	objection := v.explain(err)
	p, err := v.describe(job)
	if err != nil {
		return err
	}
	p.Draft, p.Editable, p.Objection = draft, true, objection.Text
	return v.showAs(objection.Status, "job", p)
}
