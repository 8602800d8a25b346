package onceward

import (
	"time"

	"github.com/onceward/onceward/internal/engine"
)

// Errors to test for with errors.Is.
var (
	// ErrConflict is a key that a job with another payload holds.
	ErrConflict = engine.ErrConflict
	// ErrInvalid is a key, tenant, id, time, filter or event that is missing or malformed.
	ErrInvalid = engine.ErrInvalid
	// ErrTooLarge is a payload or an event over its limit.
	ErrTooLarge = engine.ErrTooLarge
	// ErrUnknownType is a job type that the App does not have.
	ErrUnknownType = engine.ErrUnknownType
	// ErrRejected is a payload that its type's Validate refused.
	ErrRejected = engine.ErrRejected
	// ErrUnavailable is a database that cannot do the work now. Trying again is safe.
	ErrUnavailable = engine.ErrUnavailable
	// ErrNotFound is an id that no job has.
	ErrNotFound = engine.ErrNotFound
	// ErrState is a job whose status forbids what was asked.
	ErrState = engine.ErrState
	// ErrTimeout is the context.Cause of a handler that has run out of time.
	ErrTimeout = engine.ErrTimeout
	// ErrIgnore, from a routing function, drops the message and keeps no record of it.
	ErrIgnore = engine.ErrIgnore
)

// Permanent wraps a handler's error so that the job fails with no further attempt. Nil stays nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return engine.Permanent(err)
}

// RetryAfter wraps a handler's error so that the next attempt waits at least d. Nil stays nil.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &engine.Verdict{Err: err, Delay: d}
}

// Snooze is an error for a handler to return. It drops what was queued and runs the job again after
// d, with no attempt spent.
func Snooze(d time.Duration) error { return &engine.Verdict{Delay: d} }
