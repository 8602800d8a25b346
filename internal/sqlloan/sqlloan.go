// Package sqlloan joins the engine to database/sql, for any store.
package sqlloan

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"

	"github.com/onceward/onceward/internal/engine"
)

// Conn is a driver's connection with a job's transaction open on it.
type Conn interface {
	driver.ExecerContext
	driver.QueryerContext
}

// Lend presents a job's transaction as a *sql.Tx that cannot be committed. That type cannot be
// wrapped, so the guard is a driver beneath it. alive is asked before each statement. The function
// returned ends the loan, and returns once the connection is out of use.
func Lend(conn Conn, run *engine.Run, alive func() error) (*sql.Tx, func(force bool), error) {
	l := &loan{conn: conn, run: run, alive: alive}
	db := sql.OpenDB(l)
	tx, err := db.Begin()
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	return tx, func(bool) {
		// By force, the run's context has ended and interrupts any call. Rollback waits for that call,
		// and closes any open rows.
		l.recalled.Store(true)
		_ = tx.Rollback()
		_ = db.Close()
	}, nil
}

// loan is a connector, its one connection and that connection's one transaction.
type loan struct {
	conn     Conn
	run      *engine.Run
	alive    func() error
	recalled atomic.Bool
}

func (l *loan) Connect(context.Context) (driver.Conn, error) { return l, nil }
func (l *loan) Open(string) (driver.Conn, error)             { return l, nil }
func (l *loan) Driver() driver.Driver                        { return l }
func (l *loan) Begin() (driver.Tx, error)                    { return l, nil }
func (l *loan) Close() error                                 { return nil }
func (l *loan) Commit() error                                { return l.run.Forbid("Commit") }

func (l *loan) Rollback() error {
	if l.recalled.Load() {
		return nil
	}
	return l.run.Forbid("Rollback")
}

func (l *loan) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := l.conn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return driver.ErrSkip
}

// admit checks a statement and gives it a context that also ends with the run.
func (l *loan) admit(ctx context.Context, query string) (context.Context, error) {
	if err := errors.Join(l.run.Allow(query), l.alive()); err != nil {
		return nil, err
	}
	if ctx.Done() == nil || ctx.Done() == l.run.Context().Done() {
		return l.run.Context(), nil
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(l.run.Context(), cancel)
	return ctx, nil
}

func (l *loan) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	ctx, err := l.admit(ctx, query)
	if err != nil {
		return nil, err
	}
	return l.conn.ExecContext(ctx, query, args)
}

func (l *loan) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	ctx, err := l.admit(ctx, query)
	if err != nil {
		return nil, err
	}
	return l.conn.QueryContext(ctx, query, args)
}

// Prepare only keeps the text, so that each execution is checked.
func (l *loan) Prepare(query string) (driver.Stmt, error) { return &stmt{l, query}, l.run.Allow(query) }

type stmt struct {
	loan  *loan
	query string
}

func (s *stmt) Close() error                               { return nil }
func (s *stmt) NumInput() int                              { return -1 }
func (s *stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (s *stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.loan.ExecContext(ctx, s.query, args)
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.loan.QueryContext(ctx, s.query, args)
}

// Query runs one of the engine's statements in a caller's transaction.
func Query(ctx context.Context, tx *sql.Tx, query string, args []any, scan func(engine.Row) error) error {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
