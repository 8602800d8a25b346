package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/engine"
)

// joined runs the engine's statements in a caller's transaction.
type joined struct {
	driver *driver
	query  func(ctx context.Context, sql string, args []any, scan func(engine.Row) error) error
}

func (j joined) Run(ctx context.Context, stmts []engine.Stmt) (int, error) {
	for i, s := range stmts {
		if s.Op == engine.OpEnter || s.Op == engine.OpLeave {
			continue
		}
		if err := j.query(ctx, j.driver.catalog[s.Op].sql, plainArgs(s.Args), s.Scan); err != nil {
			return i, err
		}
	}
	return len(stmts), nil
}

func scanAll(rows pgx.Rows, scan func(engine.Row) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
