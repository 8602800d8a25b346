package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/service"
)

// ErrUnwell ends a command that has already reported what is wrong.
var ErrUnwell = errors.New("not everything is in order")

// The exit codes of the operator's commands.
const (
	ExitMistake     = 1
	ExitRefused     = 2
	ExitNotFound    = 3
	ExitUnavailable = 4
	ExitTimeout     = 5
	ExitInterrupted = 130
)

// errStillOpen is a job that outlasted the wait for it.
var errStillOpen = errors.New("the job has not ended yet")

// ExitCode says how a command that failed with err should exit.
func ExitCode(err error) int {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	case is(context.Canceled):
		return ExitInterrupted
	case is(errStillOpen):
		return ExitTimeout
	case service.Passing(err):
		return ExitUnavailable
	case is(ErrUnwell, onceward.ErrConflict, onceward.ErrState, onceward.ErrRejected, onceward.ErrTooLarge):
		return ExitRefused
	case is(onceward.ErrNotFound, onceward.ErrUnknownType):
		return ExitNotFound
	}
	return ExitMistake
}
