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
	exitMistake     = 1
	exitRefused     = 2
	exitNotFound    = 3
	exitUnavailable = 4
	exitTimeout     = 5
	exitInterrupted = 130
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
		return exitInterrupted
	case is(errStillOpen):
		return exitTimeout
	case service.Passing(err):
		return exitUnavailable
	case is(ErrUnwell, onceward.ErrConflict, onceward.ErrState, onceward.ErrRejected, onceward.ErrTooLarge):
		return exitRefused
	case is(onceward.ErrNotFound, onceward.ErrUnknownType):
		return exitNotFound
	}
	return exitMistake
}
