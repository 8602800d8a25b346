package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/onceward/onceward"
)

// errNoKeys keeps an export that failed earlier in a pipeline from passing for an import.
var errNoKeys = errors.New("there are no keys in the input")

// keyReport lists the keys that were not imported as they come, and counts the rest. With --json it
// is one object, however long.
type keyReport struct {
	*Terminal
	bar      progress
	problems *jsonList
	// unit is what a key's number counts.
	unit                        string
	fresh, known, held, invalid int
	// first shows the operator how keys were read, and whether a header was taken for one.
	first string
}

type keyProblem struct {
	Number  int         `json:"number"`
	Key     string      `json:"key"`
	Outcome string      `json:"outcome"`
	ID      onceward.ID `json:"id,omitzero"`
	Error   string      `json:"error"`
}

func newKeyReport(t *Terminal, bar progress, unit string) *keyReport {
	return &keyReport{Terminal: t, bar: bar, unit: unit, problems: t.startList("problems")}
}

func (r *keyReport) add(key foundKey, receipt onceward.Receipt) error {
	if receipt.Err != nil {
		return r.list(key, receipt)
	}
	if r.first = cmp.Or(r.first, key.value); receipt.New {
		r.fresh++
	} else {
		r.known++
	}
	return nil
}

func (r *keyReport) list(key foundKey, receipt onceward.Receipt) error {
	p := keyProblem{Number: key.number, Key: fmt.Sprintf("%.300s", key.value), Outcome: "invalid", Error: receipt.Err.Error()}
	if errors.Is(receipt.Err, onceward.ErrState) {
		p.Outcome, p.ID = "held", receipt.ID
		r.held++
	} else {
		r.invalid++
	}
	if r.bar.clear(); !r.JSON {
		r.Say("%s %d: %s: %.80q: %s", r.unit, p.Number, p.Outcome, p.Key, p.Error)
		return nil
	}
	return r.problems.add(p)
}

// finish writes the counts. stopped is why the input was not imported to its end, if it was not.
func (r *keyReport) finish(stopped error) error {
	total := r.fresh + r.known + r.held + r.invalid
	if r.JSON {
		r.problems.end(`"new":%d,"known":%d,"held":%d,"invalid":%d,"complete":%t`,
			r.fresh, r.known, r.held, r.invalid, stopped == nil && total > 0)
	} else if total > 0 {
		r.summarize()
	}
	switch {
	case total == 0:
		return cmp.Or(stopped, errNoKeys)
	case stopped != nil:
		return fmt.Errorf("stopped after %s, and it is safe to import them all again: %w", Count(total, "key"), stopped)
	case r.held+r.invalid > 0:
		return ErrUnwell
	}
	return nil
}

func (r *keyReport) summarize() {
	r.Say("%s new, %s known, %s held, %s invalid.", number(r.fresh), number(r.known), number(r.held), number(r.invalid))
	if r.first != "" {
		r.Say("The first key is %q. Check that messages carry it exactly so.", r.first)
	}
	if r.held > 0 {
		r.Say("A held key's job has not completed, and would be applied if it ran. Let it complete behind the old check, or cancel it.")
	}
}
