package cli

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward"
)

// The outcomes of a line.
const (
	lineNew         = "new"
	lineRepeated    = "repeated"
	lineConflicting = "conflicting"
	lineInvalid     = "invalid"
)

// loadReport writes lines' outcomes as they come, and keeps only their counts. With --json it is one
// object, however long.
type loadReport struct {
	*Terminal
	bar      progress
	verbose  bool
	counts   map[string]int
	lastLine int
	lines    *jsonList
}

type lineOutcome struct {
	Line    int         `json:"line"`
	Outcome string      `json:"outcome"`
	ID      onceward.ID `json:"id,omitzero"`
	Error   string      `json:"error,omitzero"`
}

func newLoadReport(t *Terminal, bar progress, verbose bool) *loadReport {
	return &loadReport{Terminal: t, bar: bar, verbose: verbose, counts: map[string]int{}, lines: t.startList("lines")}
}

func (r *loadReport) add(line entry[onceward.Submission], receipt onceward.Receipt) error {
	o := lineOutcome{Line: line.number, Outcome: lineRepeated, ID: receipt.ID}
	switch {
	case errors.Is(receipt.Err, onceward.ErrConflict):
		o.Outcome, o.Error = lineConflicting, receipt.Err.Error()
	case receipt.Err != nil:
		o.Outcome, o.Error = lineInvalid, receipt.Err.Error()
	case receipt.New:
		o.Outcome = lineNew
	}
	r.counts[o.Outcome]++
	if r.lastLine = o.Line; o.Error == "" && !r.verbose {
		return nil
	}
	r.bar.clear()
	switch {
	case r.JSON:
		return r.lines.add(o)
	case o.Error != "":
		r.Say("line %d: %s: %s", o.Line, o.Outcome, o.Error)
	default:
		r.Say("line %d: %s: %s", o.Line, o.Outcome, o.ID)
	}
	return nil
}

// finish writes the counts. stopped is why the file was not loaded to its end, if it was not.
func (r *loadReport) finish(stopped error) error {
	fresh, repeated, conflicting, invalid := r.counts[lineNew], r.counts[lineRepeated], r.counts[lineConflicting], r.counts[lineInvalid]
	if r.JSON {
		r.lines.end(`"new":%d,"repeated":%d,"conflicting":%d,"invalid":%d,"complete":%t`, fresh, repeated, conflicting, invalid, stopped == nil)
	} else {
		r.Say("%s new, %s repeated, %s conflicting, %s invalid.", number(fresh), number(repeated), number(conflicting), number(invalid))
	}
	switch {
	case errors.Is(stopped, errArray):
		return stopped
	case stopped != nil:
		return fmt.Errorf("stopped after line %d, and it is safe to submit the whole file again: %w", r.lastLine, stopped)
	case conflicting+invalid > 0:
		return ErrUnwell
	}
	return nil
}
