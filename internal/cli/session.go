package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service"
)

// Session is one command's use of a database.
type Session struct {
	*Terminal
	*service.Service
	Config *config.Config
	// Tenant is one tenant, or onceward.AllTenants.
	Tenant string
	// Where is the flags that a suggested command needs to reach the same database.
	Where string
}

// suggest writes a command that can be pasted.
func (s *Session) suggest(words ...string) string {
	for i, word := range words {
		words[i] = Quote(word)
	}
	return "onceward " + strings.Join(words, " ") + s.Where
}

// suggestHere is suggest for a command that must keep to the session's tenant.
func (s *Session) suggestHere(words ...string) string {
	if s.Tenant != onceward.AllTenants {
		words = append(words, "--tenant", s.Tenant)
	}
	return s.suggest(words...)
}

// Types lists the job types of the config and of the database.
func (s *Session) Types(ctx context.Context) ([]string, error) {
	stats, err := s.App.Stats(ctx, onceward.AllTenants)
	names := ConfiguredTypes(s.Config)
	for _, t := range stats.Types {
		if t.Type != "" {
			names = append(names, t.Type)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// ConfiguredTypes lists the job types that the config has handlers for.
func ConfiguredTypes(cfg *config.Config) (names []string) {
	for _, h := range cfg.Handlers {
		names = append(names, h.Name)
	}
	return names
}

// checkType refuses a misspelt type, which would otherwise look like success.
func (s *Session) checkType(ctx context.Context, typ string) error {
	known, err := s.Types(ctx)
	if err != nil || slices.Contains(known, typ) {
		return err
	}
	return fmt.Errorf("%w %q: the config and the database know only %q", onceward.ErrUnknownType, typ, known)
}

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

// SetPaused pauses or resumes a type. Only force lets it be one that nothing knows.
func (s *Session) SetPaused(ctx context.Context, typ string, paused, force bool) error {
	if !force {
		if err := s.checkType(ctx, typ); errors.Is(err, onceward.ErrUnknownType) {
			return fmt.Errorf("%w; add --force if it is yet to come", err)
		} else if err != nil {
			return err
		}
	}
	set := s.App.Resume
	if paused {
		set = s.App.Pause
	}
	if err := set(ctx, typ); err != nil {
		return err
	}
	return s.Answer(map[string]any{"type": typ, "paused": paused}, func() {
		if paused {
			s.Say("Paused %s in every process. Running jobs finish, and new ones are stored.", typ)
			s.Say("To undo it: %s", s.suggest("resume", typ))
		} else {
			s.Say("Resumed %s.", typ)
		}
	})
}
