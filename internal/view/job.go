// Package view is what the HTTP API, the dashboard, the metrics and the commands must show alike.
package view

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/jsondoc"
)

// JobView is a job as users see it.
type JobView struct {
	ID         onceward.ID     `json:"id"`
	Type       string          `json:"type"`
	Key        *string         `json:"key"`
	Status     onceward.Status `json:"status"`
	Attempts   int             `json:"attempts"`
	Duplicates int             `json:"duplicates"`
	Result     jsontext.Value  `json:"result"`
	Error      *string         `json:"error"`
	Tenant     string          `json:"tenant"`

	Payload        jsontext.Value    `json:"payload"`
	PayloadBase64  []byte            `json:"payload_base64,omitzero"`
	Original       jsontext.Value    `json:"original_payload,omitzero"`
	OriginalBase64 []byte            `json:"original_payload_base64,omitzero"`
	Message        *onceward.Message `json:"message,omitzero"`

	OrderKey      *string      `json:"order_key"`
	Priority      int          `json:"priority"`
	Running       bool         `json:"running"`
	WaitingFor    *onceward.ID `json:"waiting_for"`
	ConflictsWith *onceward.ID `json:"conflicts_with"`

	CreatedAt  time.Time     `json:"created_at"`
	RunAt      *time.Time    `json:"run_at"`
	FinishedAt *time.Time    `json:"finished_at"`
	Failures   []FailureView `json:"failures"`
}

// FailureView is one failed attempt.
type FailureView struct {
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"`
	Error   string    `json:"error"`
}

// PageView is a page of a list.
type PageView struct {
	Jobs []JobView `json:"jobs"`
	Next *string   `json:"next"`
}

// Job gives the view of a job.
func Job(r *onceward.Record) JobView {
	v := JobView{
		ID: r.ID, Type: r.Type, Key: orNull(r.Key), Status: r.Status, Attempts: r.Attempts, Duplicates: r.Duplicates,
		Error: orNull(r.Error), Tenant: r.Tenant, Message: r.Message,
		OrderKey: orNull(r.OrderKey), Priority: r.Priority, Running: r.Running,
		WaitingFor: orNull(r.WaitingFor), ConflictsWith: orNull(r.ConflictsWith),
		CreatedAt: r.CreatedAt, RunAt: orNull(r.RunAt), FinishedAt: orNull(r.FinishedAt),
	}
	if len(r.Result) > 0 {
		v.Result = r.Result
	}
	v.Payload, v.PayloadBase64 = jsonOrBytes(r.Payload)
	v.Original, v.OriginalBase64 = jsonOrBytes(r.Original)
	for _, failure := range r.Failures {
		v.Failures = append(v.Failures, FailureView(failure))
	}
	return v
}

// Page gives the view of a page.
func Page(p onceward.Page) PageView {
	v := PageView{Next: orNull(p.Next)}
	for _, record := range p.Jobs {
		v.Jobs = append(v.Jobs, Job(record))
	}
	return v
}

var encoding = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true), json.Deterministic(true))

// Marshal writes JSON in which a payload keeps its numbers and escapes. It adds no line break.
func Marshal(v any) ([]byte, error) { return json.Marshal(v, encoding) }

func jsonOrBytes(body []byte) (jsontext.Value, []byte) {
	if body == nil || jsondoc.Check(body) != nil {
		return nil, body
	}
	return jsondoc.Trim(body), nil
}

func orNull[T comparable](value T) (p *T) {
	var zero T
	if value != zero {
		p = new(value)
	}
	return p
}
