package engine

import (
	"context"
)

// SetPaused stops or restarts a type in every process. Jobs that have started are left to finish.
func (e *Engine) SetPaused(ctx context.Context, typ string, paused bool) error {
	if err := e.outside(ctx); err != nil {
		return err
	}
	if err := checkTypeName(typ); err != nil {
		return err
	}
	latest := names{known: map[string]string{}}
	return e.unavailable(e.transact(ctx, &namingMode, []Stmt{knownNames(latest.known)}, func() []Stmt {
		return column(latest.all(typ, latest.first(typ)), func(name string) Stmt { return Stmt{Op: OpPause, Args: []any{name, paused}} })
	}))
}

// pausedTypes is the statement that fills a set with the paused types.
func pausedTypes(paused map[string]bool) Stmt {
	return Stmt{Op: OpPaused, Scan: func(r Row) error {
		var typ string
		err := r.Scan(&typ)
		paused[typ] = true
		return err
	}}
}
