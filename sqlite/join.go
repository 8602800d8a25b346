package sqlite

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/sqlloan"
)

type joined struct {
	driver *driver
	tx     *sql.Tx
}

func (j joined) Run(ctx context.Context, stmts []engine.Stmt) (int, error) {
	// Interrupting a write would roll back the caller's whole transaction, unnoticed.
	for i := range stmts {
		if err := j.driver.catalog[stmts[i].Op].run(context.WithoutCancel(ctx), j, &stmts[i]); err != nil {
			return i, err
		}
	}
	return len(stmts), nil
}

func (j joined) exec(ctx context.Context, query string, args []sqldriver.NamedValue) (int64, error) {
	result, err := j.tx.ExecContext(ctx, query, values(args)...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (j joined) query(ctx context.Context, query string, args []sqldriver.NamedValue, scan func(engine.Row) error) error {
	return sqlloan.Query(ctx, j.tx, query, values(args), scan)
}

func values(args []sqldriver.NamedValue) []any {
	plain := make([]any, len(args))
	for i, arg := range args {
		plain[i] = arg.Value
	}
	return plain
}
