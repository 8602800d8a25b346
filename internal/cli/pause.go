package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward"
)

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
