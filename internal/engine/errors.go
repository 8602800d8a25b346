package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Errors that callers decide on. The public package documents them.
var (
	ErrInvalid     = errors.New("invalid request")
	ErrTooLarge    = errors.New("payload too large")
	ErrUnknownType = errors.New("unknown job type")
	ErrRejected    = errors.New("payload rejected")
	ErrConflict    = errors.New("key conflict")
	ErrUnavailable = errors.New("database unavailable")
	ErrNotFound    = errors.New("no such job")
	ErrState       = errors.New("the job's status forbids this")
	ErrIgnore      = errors.New("message ignored")
	ErrTimeout     = errors.New("the handler timed out")

	errShutdown = errors.New("the process is shutting down")
	errInside   = errors.New("a handler cannot write outside its own commit: use Type.Queue or Job.Publish, or wait until it has returned")
)

// Verdict is a handler's error that also says what should follow.
type Verdict struct {
	// Err is nil for a snooze.
	Err       error
	Permanent bool
	// Delay is the least time before the next run.
	Delay time.Duration
}

func (v *Verdict) Error() string {
	if v.Err == nil {
		return "snoozed for " + v.Delay.String()
	}
	return v.Err.Error()
}

func (v *Verdict) Unwrap() error { return v.Err }

// verdictOf merges the verdicts in err's chain.
func verdictOf(err error) (merged Verdict) {
	merged.Err = err
	for {
		v, ok := errors.AsType[*Verdict](err)
		if !ok {
			return merged
		}
		merged.Permanent, merged.Delay = merged.Permanent || v.Permanent, max(merged.Delay, v.Delay)
		if err = v.Err; err == nil && !merged.Permanent {
			merged.Err = nil
		}
	}
}

// Permanent marks an error that no retry can mend.
func Permanent(err error) error { return &Verdict{Err: err, Permanent: true} }

// unavailable marks err as ErrUnavailable if trying again later may succeed.
func (e *Engine) unavailable(err error) error {
	if err == nil || e.driver.Classify(err) == Refused {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

const maxErrorText = 4096

// errorText makes any error fit to store. fmt contains an Error method that panics.
func errorText(err error) string {
	text := cmp.Or(fmt.Sprint(err), "an error with no text")
	if len(text) > maxErrorText {
		text = text[:maxErrorText] + "…"
	}
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

// Contain calls the user's code, and returns its panic as an error.
func Contain(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return f()
}
