package check

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/evidence"
)

// A Verdict is also the command's exit code.
type Verdict int

// The verdicts.
const (
	// Sound: every trial that applies was finished, and none lost or doubled an effect.
	Sound Verdict = iota
	// Faulty: an effect was lost or doubled.
	Faulty
	// Undecided: no fault was found, and a trial could not be finished.
	Undecided
)

// A Result is what the evidence says.
type Result struct {
	Verdict Verdict
	Faults  []Fault
	Summary evidence.Summary
	Records []evidence.Record
}

// A Fault is the lost or doubled effects that share a cause.
type Fault struct {
	Cause  Cause
	Lost   bool
	Keys   int
	Trials []string
}

func (f Fault) String() string {
	what := "DOUBLED"
	if f.Lost {
		what = "LOST"
	}
	return fmt.Sprintf("%s effects: %d, in %s. %s", what, f.Keys, strings.Join(f.Trials, ", "), f.Cause)
}

func (res *Result) charge(r *run, cause Cause, lost bool) {
	i := slices.IndexFunc(res.Faults, func(f Fault) bool { return f.Cause == cause })
	if i < 0 {
		i, res.Faults = len(res.Faults), append(res.Faults, Fault{Cause: cause, Lost: lost})
	}
	f := &res.Faults[i]
	f.Keys, f.Trials = f.Keys+1, slices.Compact(append(f.Trials, r.trial.name))
}

// Causes lists the cause of each fault.
func (res *Result) Causes() (causes []Cause) {
	for _, f := range res.Faults {
		causes = append(causes, f.Cause)
	}
	return causes
}

// judge closes a run's record. A key with no effect that is not known to be lost convicts nobody.
func (s *session) judge(res *Result, r *run) evidence.Record {
	var causes []Cause
	err := r.err
	why, skipped := errors.AsType[inapplicable](err)
	for _, k := range r.keys {
		h := s.book.history(k)
		if k.effects == 0 && !k.lost {
			err, skipped = cmp.Or(err, openQuestion(h)), false
			continue
		}
		r.Equal("effects of "+k.id, 1, k.effects)
		if k.effects != 1 {
			cause := doublingCause(r.trial, res.Causes())
			if k.effects == 0 {
				cause = lossCause(r.trial, h, s.book.usesAutoAck(), res.Causes())
			}
			res.charge(r, cause, k.effects == 0)
			if !slices.Contains(causes, cause) {
				causes = append(causes, cause)
				r.Note(cause.String())
			}
		}
	}
	if skipped && causes == nil {
		return evidence.Skipped(r.subject, string(why))
	}
	if err != nil {
		err = errors.New(s.redact(err.Error()))
	}
	record := r.End(err)
	record.Seconds = r.took.Round(time.Millisecond).Seconds()
	if causes != nil {
		// Runs with the same reason are listed together.
		record.Reason = "An effect was lost or doubled. Likely cause: " + causes[0].Fault
	}
	return record
}

func openQuestion(h history) error {
	if h.rejected > 0 {
		return errors.New("the consumer rejected a message without applying it. That is a loss unless the queue has a dead-letter exchange, which check cannot see")
	}
	return errors.New("the check stopped before every effect had appeared")
}

func (s *session) conclude(out *evidence.Dir, untidy error) (*Result, error) {
	res := &Result{}
	for _, r := range s.runs {
		record := s.judge(res, r)
		if err := out.Add(record); err != nil {
			return nil, err
		}
		res.Records = append(res.Records, record)
	}
	switch tally := evidence.Count(res.Records); {
	case tally[evidence.Broken] > 0:
		res.Verdict = Faulty
	case !tally.Passed():
		res.Verdict = Undecided
	}
	res.Summary = s.summarize(res)
	if untidy != nil {
		res.Summary.Findings = append(res.Summary.Findings, s.redact("Messages of this check may be left in the queue: "+untidy.Error()))
	}
	return res, out.Seal(res.Summary, res.Records)
}

func (s *session) summarize(res *Result) evidence.Summary {
	var keys, lost, doubled int64
	for _, r := range s.runs {
		keys += int64(len(r.keys))
	}
	findings := []string{res.Verdict.String()}
	for _, f := range res.Faults {
		if findings = append(findings, f.String()); f.Lost {
			lost += int64(f.Keys)
		} else {
			doubled += int64(f.Keys)
		}
	}
	if s.conflict != "" {
		findings = append(findings, s.conflict)
	}
	return evidence.Summary{
		Title:    "onceward check",
		Method:   "The consumer ran behind a proxy that watched its deliveries and acknowledgements. Each key must have exactly one effect, by the count given below.",
		Command:  commandLine(s.Invocation, s.redact),
		Versions: map[string]string{"Go": runtime.Version(), "broker": fmt.Sprint(s.queue.conn.Properties["version"])},
		Settings: map[string]string{
			"queue": s.Queue, "count": s.redact(s.Count + s.CountCommand), "settle": s.Settle.String(), "timeout": s.Timeout.String(),
		},
		Totals: []evidence.Total{
			{What: "keys", Count: keys}, {What: "consumer starts", Count: int64(s.launched)},
			{What: "lost", Count: lost}, {What: "doubled", Count: doubled},
		},
		Findings:  findings,
		NotTested: s.notTested(),
	}
}

func (v Verdict) String() string {
	switch v {
	case Sound:
		return "SOUND in these trials: no effect was lost or doubled. That is no proof: kills and races only sample moments, and only what the count sees was judged."
	case Faulty:
		return "FAULTY: the consumer does not apply each message exactly once."
	}
	return "COULD NOT JUDGE: a trial was left undecided, for the reason given with it."
}

func (s *session) notTested() []string {
	limits := []string{
		"Kills and races sample moments. A narrow window can lie between them.",
		"Only what the count sees is judged: not an e-mail, an HTTP call or a message that the consumer publishes.",
		"One sample message was used. Other messages may take other paths, and errors in the handler were not provoked.",
		"The broker and the database never failed, and no machine lost power.",
		"A duplicate that comes after keys have expired, or that is applied after the check has ended, is not seen.",
	}
	if bytes.Contains(s.Message.Body, []byte(Placeholder)) {
		limits = append(limits, "The key is in the body, so no two keys had the very same body.")
	}
	return limits
}
