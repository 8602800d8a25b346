package cli

import (
	"context"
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
	names := s.Config.Types()
	for _, t := range stats.Types {
		if t.Type != "" {
			names = append(names, t.Type)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// checkType refuses a misspelt type, which would otherwise look like success.
func (s *Session) checkType(ctx context.Context, typ string) error {
	known, err := s.Types(ctx)
	if err != nil || slices.Contains(known, typ) {
		return err
	}
	if len(known) == 0 {
		return fmt.Errorf("%w %q: the config and the database know no type", onceward.ErrUnknownType, typ)
	}
	return fmt.Errorf("%w %q: the config and the database know only %q", onceward.ErrUnknownType, typ, known)
}
