package sqlite

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"modernc.org/sqlite"
	lib "modernc.org/sqlite/lib"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/sqltext"
)

// maxPrepared bounds the statements of one connection, since a handler may build its SQL.
const maxPrepared = 512

// checkpointEvery commits, small ones start the log afresh. Overwriting it is quicker to sync than growing it.
const checkpointEvery = 256

// rawConn is what the store needs of the driver's connection.
type rawConn interface {
	sqldriver.Conn
	sqldriver.ExecerContext
	sqldriver.QueryerContext
	sqldriver.Validator
	sqlite.HookRegisterer
	ColumnInfo(query string) ([]sqlite.ColumnInfo, error)
}

type rawStmt interface {
	sqldriver.Stmt
	sqldriver.StmtExecContext
	sqldriver.StmtQueryContext
}

type prepared struct {
	rawStmt
	arguments                int
	returnsRows, changesRows bool
}

// conn implements engine.Conn.
//
// Several errors make SQLite roll a whole transaction back and then commit each later statement on
// its own. Two hooks rule that out: one notes every rollback, and the other vetoes every commit but
// the engine's.
type conn struct {
	rawConn
	driver   *driver
	pool     chan *conn
	prepared map[string]prepared

	open, rolledBack, committing bool
	commits                      int
	statementLimit               time.Duration
}

func (d *driver) connect(ctx context.Context, pool chan *conn) (*conn, error) {
	raw, err := d.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &conn{rawConn: raw.(rawConn), driver: d, pool: pool, prepared: map[string]prepared{}}
	settings := "PRAGMA query_only = 1; PRAGMA cache_size = -4096"
	if pool == d.writer {
		// Large groups touch many pages. Checkpointing less often writes each of them back fewer times.
		settings = "PRAGMA busy_timeout = 0; PRAGMA cache_size = -32768; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 8000"
	}
	if _, err := c.rawConn.ExecContext(ctx, settings, nil); err != nil {
		return nil, errors.Join(err, c.close())
	}
	c.RegisterRollbackHook(func() { c.rolledBack = true })
	c.RegisterCommitHook(func() int32 {
		if c.committing {
			return 0
		}
		return 1
	})
	return c, nil
}

func (c *conn) close() error {
	for _, s := range c.prepared {
		_ = s.Close()
	}
	c.RegisterRollbackHook(nil)
	c.RegisterCommitHook(nil)
	return c.Close()
}

func (c *conn) Broken() bool { return false }

func (c *conn) alive() error {
	if c.open && c.rolledBack {
		return errRolledBack
	}
	return nil
}

func (c *conn) Release() {
	sound := true
	if c.open {
		_, err := c.exec(context.Background(), "ROLLBACK", nil)
		sound = err == nil || c.rolledBack
		c.open = false
	}
	if c.pool == c.driver.writer {
		c.driver.turn.lastEnded = time.Now()
	}
	if sound && c.IsValid() {
		c.pool <- c
		return
	}
	_ = c.close()
	c.pool <- nil
}

func (c *conn) Run(ctx context.Context, stmts []engine.Stmt) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, fmt.Errorf("%w: %w", errBusy, err)
	}
	// Only a handler's statements can be interrupted. The engine's are brief, and watching a context
	// costs a goroutine for each.
	var limited context.Context
	for i := range stmts {
		s := &stmts[i]
		err := c.alive()
		switch {
		case err != nil:
		case s.Op != engine.OpUser:
			err = c.runOwn(ctx, s)
		default:
			if limited == nil {
				var cancel context.CancelFunc
				limited, cancel = context.WithTimeoutCause(ctx, c.statementLimit, errSlow)
				defer cancel()
			}
			if err = c.runUsers(limited, s); err != nil && limited.Err() != nil {
				err = fmt.Errorf("%w: %w", errSlow, err)
			}
		}
		if code(err) == lib.SQLITE_READONLY {
			err = &readOnlyError{err}
		}
		if err != nil {
			return i, err
		}
	}
	return len(stmts), nil
}

func (c *conn) runOwn(ctx context.Context, s *engine.Stmt) (err error) {
	background := context.Background()
	switch s.Op {
	case engine.OpBegin:
		c.driver.turn.yield()
		err = whileBusy(ctx, func() error { _, err := c.exec(background, "BEGIN IMMEDIATE", nil); return err })
		c.open, c.rolledBack, c.statementLimit = err == nil, false, s.Mode.StatementLimit
	case engine.OpCommit:
		c.committing = true
		_, err = c.exec(background, "COMMIT", nil)
		c.committing, c.open = false, err != nil
		if c.commits++; err == nil && c.commits%checkpointEvery == 0 {
			_, _ = c.exec(background, "PRAGMA wal_checkpoint(PASSIVE)", nil) // a later one makes up for a failure
		}
	case engine.OpRelax: // every commit is synced
	case engine.OpSavepoint:
		_, err = c.exec(background, "SAVEPOINT "+s.SQL, nil)
	case engine.OpRollbackTo:
		_, err = c.exec(background, "ROLLBACK TO "+s.SQL, nil)
	case engine.OpScript:
		_, err = c.rawConn.ExecContext(ctx, s.SQL, nil)
	default:
		err = c.driver.catalog[s.Op].run(background, c, s)
	}
	return err
}

func (c *conn) runUsers(ctx context.Context, s *engine.Stmt) error {
	args := make([]sqldriver.NamedValue, len(s.Args))
	for i, arg := range s.Args {
		err := engine.Contain(func() (err error) {
			args[i].Value, err = sqldriver.DefaultParameterConverter.ConvertValue(arg)
			return err
		})
		if err != nil {
			return fmt.Errorf("argument %d: %w", i+1, err)
		}
		args[i].Ordinal = i + 1
	}
	p, err := c.prepare(s.SQL)
	if err != nil {
		return err
	}
	if len(args) != p.arguments {
		return fmt.Errorf("the statement takes %d arguments and was given %d", p.arguments, len(args))
	}
	if s.Affected = 0; p.returnsRows {
		return c.query(ctx, s.SQL, args, func(engine.Row) error { s.Affected++; return ctx.Err() })
	}
	// After any other statement, SQLite's count of changes is still that of the write before it.
	changed, err := c.exec(ctx, s.SQL, args)
	if p.changesRows {
		s.Affected = changed
	}
	return err
}

func (c *conn) prepare(query string) (prepared, error) {
	if p, ok := c.prepared[query]; ok {
		return p, nil
	}
	for other, p := range c.prepared {
		if len(c.prepared) < maxPrepared {
			break
		}
		_ = p.Close()
		delete(c.prepared, other)
	}
	// The driver keeps a statement compiled only if nothing at all follows it.
	text := strings.TrimSpace(query)
	columns, err := c.ColumnInfo(text)
	if err != nil {
		return prepared{}, err
	}
	s, err := c.Prepare(text)
	if err != nil {
		return prepared{}, err
	}
	p := prepared{rawStmt: s.(rawStmt), returnsRows: len(columns) > 0}
	p.arguments, p.changesRows = sqltext.Outline(text)
	c.prepared[query] = p
	return p, nil
}

func (c *conn) exec(ctx context.Context, query string, args []sqldriver.NamedValue) (int64, error) {
	p, err := c.prepare(query)
	if err != nil {
		return 0, err
	}
	result, err := p.ExecContext(ctx, args)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// ExecContext serves a live transaction from the prepared statements, which the driver's own would not.
// One with no arguments may be a script, and goes to the driver.
func (c *conn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	if len(args) == 0 || strings.Contains(query, ";") {
		return c.rawConn.ExecContext(ctx, query, args)
	}
	p, err := c.prepare(query)
	if err != nil {
		return nil, err
	}
	return p.ExecContext(ctx, args)
}

func (c *conn) query(ctx context.Context, query string, args []sqldriver.NamedValue, scan func(engine.Row) error) error {
	p, err := c.prepare(query)
	if err != nil {
		return err
	}
	rows, err := p.QueryContext(ctx, args)
	if err != nil {
		return err
	}
	r := make(row, len(rows.Columns()))
	for err == nil {
		if err = rows.Next(r); err == nil {
			err = scan(&r)
		}
	}
	if closed := rows.Close(); errors.Is(err, io.EOF) {
		return closed
	}
	return err
}
