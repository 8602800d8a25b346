package evidence

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// A Recorder collects a Record while its run goes on. It is safe for concurrent use.
type Recorder struct {
	mu     sync.Mutex
	record Record
}

// Begin starts the record of a run.
func Begin(subject Subject) *Recorder {
	return &Recorder{record: Record{Subject: subject, Started: time.Now(), Counts: map[string]int64{}}}
}

// Skipped is the record of a run that did not take place.
func Skipped(subject Subject, reason string) Record {
	return Record{Subject: subject, Verdict: NotRun, Reason: Redact(reason), Started: time.Now()}
}

func (r *Recorder) edit(change func(*Record)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.record)
}

// Event adds to the timeline. An event with no time happened now.
func (r *Recorder) Event(e Event) {
	if e.At.IsZero() {
		e.At = time.Now()
	}
	e.At, e.Detail = e.At.UTC(), Redact(e.Detail)
	r.edit(func(rec *Record) { rec.Timeline = append(rec.Timeline, e) })
}

// Assert records a check.
func (r *Recorder) Assert(a Assertion) {
	a.Expected, a.Observed = Redact(a.Expected), Redact(a.Observed)
	r.edit(func(rec *Record) { rec.Assertions = append(rec.Assertions, a) })
}

// Equal asserts that observed is expected.
func (r *Recorder) Equal[T comparable](what string, expected, observed T) {
	r.Assert(Assertion{what, fmt.Sprint(expected), fmt.Sprint(observed), expected == observed})
}

// AtLeast asserts that observed is least or more.
func AtLeast(r *Recorder, what string, least, observed int) {
	r.Assert(Assertion{what, fmt.Sprint("at least ", least), fmt.Sprint(observed), observed >= least})
}

// Count adds n to a figure that is reported and not judged.
func (r *Recorder) Count(what string, n int) {
	r.edit(func(rec *Record) { rec.Counts[what] += int64(n) })
}

// Note adds a remark, such as a limit of the run, or a likely cause and its fix.
func (r *Recorder) Note(text string) {
	r.edit(func(rec *Record) { rec.Notes = append(rec.Notes, Redact(text)) })
}

// Process records a program that has ended.
func (r *Recorder) Process(p Process) {
	p.Output = Redact(p.Output)
	r.edit(func(rec *Record) { rec.Processes = append(rec.Processes, p) })
}

// End judges the run, after which the Recorder must not be used. unfinished is why the run stopped
// early, if it did.
func (r *Recorder) End(unfinished error) Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	rec := r.record
	rec.Seconds = time.Since(rec.Started).Round(time.Millisecond).Seconds()
	rec.Started = rec.Started.UTC()
	slices.SortStableFunc(rec.Timeline, func(a, b Event) int { return a.At.Compare(b.At) })
	rec.Verdict, rec.Reason = verdict(rec, unfinished)
	return rec
}

func verdict(rec Record, unfinished error) (Verdict, string) {
	failed := slices.IndexFunc(rec.Assertions, func(a Assertion) bool {
		return !a.Held && (rec.MustFail == "" || a.What == rec.MustFail)
	})
	switch {
	case failed >= 0 && rec.MustFail == "":
		return Broken, rec.Assertions[failed].String()
	case unfinished != nil:
		return Undecided, Redact(unfinished.Error())
	case failed >= 0:
		return Caught, rec.Assertions[failed].String()
	case rec.MustFail != "":
		return Broken, "the control went unnoticed: " + rec.MustFail + " did not fail"
	case len(rec.Assertions) == 0:
		return Reported, ""
	}
	return Held, ""
}

func (a Assertion) String() string {
	return fmt.Sprintf("%s: expected %s, observed %s", a.What, a.Expected, a.Observed)
}

// Tally counts records by verdict.
type Tally map[Verdict]int

// Count tallies records.
func Count(records []Record) Tally {
	t := Tally{}
	for _, r := range records {
		t[r.Verdict]++
	}
	return t
}

// Passed reports whether something was judged, and all that ran held.
func (t Tally) Passed() bool { return t[Broken]+t[Undecided] == 0 && t[Held]+t[Caught] > 0 }

// Verdicts lists the verdicts that occur, the gravest first.
func (t Tally) Verdicts() []Verdict {
	all := []Verdict{Broken, Undecided, Held, Caught, Reported, NotRun}
	return slices.DeleteFunc(all, func(v Verdict) bool { return t[v] == 0 })
}
