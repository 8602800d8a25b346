// Package postgres keeps Onceward's jobs in PostgreSQL 15 or later, through the application's own
// connection pool. Its only session state is prepared statements, as the pool's query mode allows, so
// the pool may sit behind a transaction-mode pooler.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/sqlloan"
)

// Option is a setting of a store.
type Option struct{ namespace string }

// Namespace names the schema that holds Onceward's tables, so that applications can share a
// database. The default is "onceward".
func Namespace(name string) Option { return Option{namespace: name} }

// PoolStore is a store on a pgx pool.
type PoolStore struct{ driver *driver }

// FromPool returns a store that borrows the pool's connections. While an App runs, it also keeps one
// connection for itself, outside the pool's limit.
func FromPool(pool *pgxpool.Pool, options ...Option) *PoolStore {
	return &PoolStore{newDriver(int(pool.Config().MaxConns), options, func(ctx context.Context) (*conn, error) {
		lent, err := pool.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		return &conn{pgx: lent.Conn(), giveBack: lent.Release, detach: func() { lent.Hijack() }}, nil
	})}
}

// Driver is for this module's own use.
func (s *PoolStore) Driver() engine.Driver { return s.driver }

// Tx returns the transaction of the job that ctx belongs to, opening it if need be. The job's key is
// locked, and whatever the handler has queued so far has run. It commits if the handler returns nil;
// Commit, Rollback and SQL that would end it fail the attempt. Its Conn method returns nil.
func (s *PoolStore) Tx(ctx context.Context) (pgx.Tx, error) {
	return engine.Lend(ctx, s.driver, lendTx)
}

// Join lets Type.SubmitTx and App.PublishTx write in the caller's own transaction. The result is
// an onceward.Tx.
func (s *PoolStore) Join(tx pgx.Tx) engine.Runner {
	return joined{s.driver, func(ctx context.Context, sql string, args []any, scan func(engine.Row) error) error {
		rows, err := tx.Query(ctx, sql, args...)
		if err != nil {
			return err
		}
		return scanAll(rows, scan)
	}}
}

// DBStore is a store on a database/sql pool.
type DBStore struct{ driver *driver }

// FromDB returns a store that borrows the pool's connections, and keeps one while an App runs. The
// pool must use pgx's driver, and should keep as many idle connections as it may open. With no limit on
// open connections, Onceward assumes 17.
func FromDB(db *sql.DB, options ...Option) *DBStore {
	writers := db.Stats().MaxOpenConnections - 1
	if writers < 0 {
		writers = 16
	}
	d := newDriver(writers, options, func(ctx context.Context) (*conn, error) {
		lent, err := db.Conn(ctx)
		if err != nil {
			return nil, err
		}
		c := &conn{giveBack: func() { _ = lent.Close() }}
		// Nothing else can reach the driver's connection for as long as lent is held.
		if err := lent.Raw(func(raw any) error { c.std, _ = raw.(*stdlib.Conn); return nil }); err != nil || c.std == nil {
			return nil, errors.Join(fmt.Errorf(`the *sql.DB has the driver %T: open it with "pgx", from github.com/jackc/pgx/v5/stdlib`, db.Driver()), err, lent.Close())
		}
		c.pgx = c.std.Conn()
		return c, nil
	})
	if writers == 0 {
		d.unusable = errors.New("the *sql.DB must allow at least 2 open connections")
	}
	return &DBStore{d}
}

// Driver is for this module's own use.
func (s *DBStore) Driver() engine.Driver { return s.driver }

// Tx is PoolStore.Tx for database/sql, and so for sqlx and GORM.
func (s *DBStore) Tx(ctx context.Context) (*sql.Tx, error) {
	return engine.Lend(ctx, s.driver, func(c engine.Conn, run *engine.Run) (*sql.Tx, func(bool), error) {
		return sqlloan.Lend(c.(*conn).std, run, func() error { return nil })
	})
}

// Join lets Type.SubmitTx and App.PublishTx write in the caller's own transaction.
func (s *DBStore) Join(tx *sql.Tx) engine.Runner {
	return joined{s.driver, func(ctx context.Context, sql string, args []any, scan func(engine.Row) error) error {
		return sqlloan.Query(ctx, tx, sql, args, scan)
	}}
}
