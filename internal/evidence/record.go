// Package evidence keeps what crash tests observed: one JSON record per run, a manifest of hashes, a
// report to read in a browser, and progress in the terminal. It knows nothing of what was tested.
// Passwords in URLs are removed from all that it writes.
package evidence

import (
	"regexp"
	"strings"
	"time"
)

// Verdict is how a run came out.
type Verdict string

// The verdicts.
const (
	// Held: every assertion held.
	Held Verdict = "held"
	// Broken: an assertion failed, or a control went unnoticed.
	Broken Verdict = "broken"
	// Caught: a control failed the assertion that it was built to fail.
	Caught Verdict = "caught"
	// Reported: the run was observed and not judged.
	Reported Verdict = "reported"
	// Undecided: the run began and could not be finished.
	Undecided Verdict = "undecided"
	// NotRun is never a pass.
	NotRun Verdict = "not run"
)

// Kind is what happened in an Event. The report colours those named here; any other is shown plain.
type Kind string

// The kinds of event.
const (
	Publish     Kind = "publish"
	Deliver     Kind = "deliver"
	Redeliver   Kind = "redeliver"
	Write       Kind = "write"
	Commit      Kind = "commit"
	Acknowledge Kind = "acknowledge"
	Kill        Kind = "kill"
	Fault       Kind = "fault"
	Repair      Kind = "repair"
	Observe     Kind = "observe"
)

// Subject says what a run is about. Scenario and Variant together name it, and its file.
type Subject struct {
	Scenario string `json:"scenario"`
	Variant  string `json:"variant,omitempty"`
	// Group is the heading under which the report lists the scenario.
	Group string `json:"group,omitempty"`
	Title string `json:"title"`
	// Story says what is done, and what must follow.
	Story string `json:"story,omitempty"`
	// MustFail makes the run a control: it names the assertion that has to fail.
	MustFail string `json:"must_fail,omitempty"`
	Seed     uint64 `json:"seed"`
}

// Record is one run of one scenario.
type Record struct {
	Subject
	Verdict Verdict `json:"verdict"`
	// Reason explains a verdict other than Held.
	Reason     string           `json:"reason,omitempty"`
	Started    time.Time        `json:"started"`
	Seconds    float64          `json:"seconds"`
	Assertions []Assertion      `json:"assertions"`
	Counts     map[string]int64 `json:"counts,omitempty"`
	Notes      []string         `json:"notes,omitempty"`
	Processes  []Process        `json:"processes"`
	Timeline   []Event          `json:"timeline"`
}

// Assertion is one thing that was checked.
type Assertion struct {
	What     string `json:"what"`
	Expected string `json:"expected"`
	Observed string `json:"observed"`
	Held     bool   `json:"held"`
}

// Process is a program that the run started.
type Process struct {
	Name   string `json:"name"`
	PID    int    `json:"pid"`
	Ending string `json:"ending"`
	Output string `json:"output,omitempty"`
}

// Event is one moment of a run. The report gives each Actor a lane.
type Event struct {
	At     time.Time `json:"at"`
	Actor  string    `json:"actor"`
	Kind   Kind      `json:"kind"`
	Key    string    `json:"key,omitempty"`
	Detail string    `json:"detail,omitempty"`
	// Redelivered is the broker's flag, on a delivery.
	Redelivered *bool `json:"redelivered,omitempty"`
}

// Name is the scenario with its variant.
func (s Subject) Name() string { return strings.TrimSpace(s.Scenario + " " + s.Variant) }

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9]+`)

// Slug is Name as it can stand in a file's name or a link.
func (s Subject) Slug() string { return unsafeInName.ReplaceAllString(s.Name(), "-") }

var (
	userPassword  = regexp.MustCompile(`(://[^:/\s]*):\S*@`)
	queryPassword = regexp.MustCompile(`(?i)(password\s*=\s*)('[^']*'|[^&\s]+)`)
)

// Redact removes the passwords from the URLs and connection strings in text.
func Redact(text string) string {
	return queryPassword.ReplaceAllString(userPassword.ReplaceAllString(text, "$1:xxxxx@"), "${1}xxxxx")
}
