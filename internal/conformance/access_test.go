package conformance_test

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/postgres"
)

// access gives the three stores' native types one shape.
type access struct {
	store onceward.Store
	// live is the running job's transaction, and begin one of the caller's own.
	live, begin func(context.Context) (*transaction, error)
	// read is a plain read, outside any transaction.
	read func(ctx context.Context, query string, args ...any) row
}

type row interface{ Scan(dest ...any) error }

// transaction is a pgx.Tx or a *sql.Tx. Its calls use the context with which it was asked for.
type transaction struct {
	native           any
	joined           onceward.Tx
	exec             func(query string, args ...any) error
	row              func(query string, args ...any) row
	query            func(query string) (interface{ Next() bool }, error)
	commit, rollback func() error
}

type sqlStore interface {
	onceward.Store
	Tx(context.Context) (*sql.Tx, error)
	Join(*sql.Tx) onceward.Tx
}

func sqlAccess(store sqlStore, db, reader *sql.DB) access {
	wrap := func(open func(context.Context) (*sql.Tx, error)) func(context.Context) (*transaction, error) {
		return func(ctx context.Context) (*transaction, error) {
			tx, err := open(ctx)
			return &transaction{
				native: tx, joined: store.Join(tx), commit: tx.Commit, rollback: tx.Rollback,
				exec: func(q string, args ...any) error { _, err := tx.ExecContext(ctx, q, args...); return err },
				row:  func(q string, args ...any) row { return tx.QueryRowContext(ctx, q, args...) },
				//nolint:rowserrcheck,sqlclosecheck // the rows are for leaving open
				query: func(q string) (interface{ Next() bool }, error) { return tx.QueryContext(ctx, q) },
			}, err
		}
	}
	return access{
		store: store, live: wrap(store.Tx),
		begin: wrap(func(ctx context.Context) (*sql.Tx, error) { return db.BeginTx(ctx, nil) }),
		read:  func(ctx context.Context, q string, args ...any) row { return reader.QueryRowContext(ctx, q, args...) },
	}
}

func poolAccess(store *postgres.PoolStore, pool *pgxpool.Pool) access {
	wrap := func(open func(context.Context) (pgx.Tx, error)) func(context.Context) (*transaction, error) {
		return func(ctx context.Context) (*transaction, error) {
			tx, err := open(ctx)
			return &transaction{
				native: tx, joined: store.Join(tx),
				commit:   func() error { return tx.Commit(ctx) },
				rollback: func() error { return tx.Rollback(ctx) },
				exec:     func(q string, args ...any) error { _, err := tx.Exec(ctx, q, args...); return err },
				row:      func(q string, args ...any) row { return tx.QueryRow(ctx, q, args...) },
				//nolint:sqlclosecheck // the rows are for leaving open
				query: func(q string) (interface{ Next() bool }, error) { return tx.Query(ctx, q) },
			}, err
		}
	}
	return access{
		store: store, live: wrap(store.Tx), begin: wrap(pool.Begin),
		read: func(ctx context.Context, q string, args ...any) row { return pool.QueryRow(ctx, q, args...) },
	}
}

// transaction begins one of the caller's own, which is rolled back if the test leaves it open.
func (p *process) transaction() *transaction {
	p.w.Helper()
	tx, err := p.begin(p.w.ctx)
	p.w.must(err)
	p.w.Cleanup(func() { _ = tx.rollback() })
	return tx
}
