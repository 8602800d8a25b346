package httpapi

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/jsondoc"
)

// jobView is a job as the API shows it.
type jobView struct {
	ID         onceward.ID     `json:"id"`
	Type       string          `json:"type"`
	Key        *string         `json:"key"`
	Status     onceward.Status `json:"status"`
	Attempts   int             `json:"attempts"`
	Duplicates int             `json:"duplicates"`
	Result     jsontext.Value  `json:"result"`
	Error      *string         `json:"error"`
	Tenant     string          `json:"tenant"`

	Payload       jsontext.Value    `json:"payload"`
	PayloadBase64 []byte            `json:"payload_base64,omitzero"`
	Message       *onceward.Message `json:"message,omitzero"`

	CreatedAt  time.Time     `json:"created_at"`
	RunAt      *time.Time    `json:"run_at"`
	FinishedAt *time.Time    `json:"finished_at"`
	Failures   []failureView `json:"failures"`
}

type failureView struct {
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"`
	Error   string    `json:"error"`
}

type pageView struct {
	Jobs []jobView `json:"jobs"`
	Next *string   `json:"next"`
}

func viewOf(r *onceward.Record) jobView {
	v := jobView{
		ID: r.ID, Type: r.Type, Key: orNull(r.Key), Status: r.Status, Attempts: r.Attempts, Duplicates: r.Duplicates,
		Error: orNull(r.Error), Tenant: r.Tenant, Message: r.Message,
		CreatedAt: r.CreatedAt, RunAt: orNull(r.RunAt), FinishedAt: orNull(r.FinishedAt),
	}
	if len(r.Result) > 0 {
		v.Result = jsontext.Value(r.Result)
	}
	if jsondoc.Check(r.Payload) == nil {
		v.Payload = jsondoc.Trim(r.Payload)
	} else {
		v.PayloadBase64 = r.Payload
	}
	for _, failure := range r.Failures {
		v.Failures = append(v.Failures, failureView(failure))
	}
	return v
}

func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
