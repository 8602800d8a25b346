package postgres

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/onceward/onceward/internal/engine"
)

// conn implements engine.Conn. It builds its own pipelines because pgx's batches cannot say which
// statement failed to prepare or encode, and forget their prepared statements after any error.
type conn struct {
	driver *driver
	pgx    *pgx.Conn
	std    *stdlib.Conn // set if the pool is a *sql.DB
	// giveBack returns the connection to its pool. detach, where a pool can, takes it out for good.
	giveBack, detach func()
	// abandoned is set once the connection has been left to a handler that would not return it.
	abandoned bool

	// pinned is set while the batch's latest command runs under pin.
	pinned bool
	batch  *pgconn.Batch
	// sent has, for each command in the batch, the index of its Stmt and whether its result is that Stmt's.
	sent []command
}

type command struct {
	stmt int
	main bool
}

func (c *conn) Broken() bool { return c.abandoned || c.pgx.IsClosed() }

func (c *conn) Release() {
	if !c.abandoned {
		c.rollBack()
		c.giveBack()
	}
}

func (c *conn) rollBack() {
	if pg := c.pgx.PgConn(); !pg.IsClosed() && (pg.IsBusy() || pg.TxStatus() != 'I') {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if pg.Exec(ctx, "ROLLBACK").Close() != nil {
			c.close()
		}
	}
}

func (c *conn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.pgx.Close(ctx)
}

func (c *conn) Run(ctx context.Context, stmts []engine.Stmt) (int, error) {
	i, err := c.run(ctx, stmts)
	if err == nil && ctx.Err() != nil {
		// A pool may answer the end of ctx with a cancel, and a COMMIT whose wait for the standby is
		// cancelled reports success.
		if at := slices.IndexFunc(stmts, func(s engine.Stmt) bool { return s.Op == engine.OpCommit }); at >= 0 {
			c.close()
			i, err = at, ctx.Err()
		}
	}
	if err == nil {
		return len(stmts), nil
	}
	server, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case !answered && c.Broken():
		err = &severedError{err}
	case answered && stale(server):
		if c.close(); lostStatement(server) {
			err = fmt.Errorf("%w: if a pooler such as PgBouncer is in the way, add default_query_exec_mode=cache_describe "+
				"to the database's URL, or set its max_prepared_statements", err)
		}
	case stmts[i].Op == engine.OpUser && (!answered || strings.HasPrefix(server.Code, "42")):
		c.session().forget(stmts[i].SQL) // the types of its parameters may have changed
	}
	return i, err
}

func (c *conn) run(ctx context.Context, stmts []engine.Stmt) (int, error) {
	c.batch, c.sent = &pgconn.Batch{}, c.sent[:0]
	session := c.session()
	c.pinned = false
	for i := range stmts {
		s := &stmts[i]
		commands := c.driver.commands(s)
		if commands.before == pin {
			// A run of pinned statements shares one pin, which ends by itself with the transaction.
			if c.pinned {
				commands.before = ""
			}
			if c.staysPinned(stmts[:i], stmts[i+1:]) {
				commands.after = ""
			}
		}
		if s.Op == engine.OpScript || !session.knows(commands) {
			// What came before must have run, or an error here would be out of turn.
			if at, err := c.flush(ctx, stmts); err != nil {
				return at, err
			}
			if err := c.prepare(ctx, session, s, c.driver.commands(s)); err != nil {
				return i, err
			}
			commands.before = c.driver.commands(s).before
		}
		c.pinned = c.driver.catalog[s.Op].pinned && commands.after == ""
		if err := c.queue(session, i, s, commands); err != nil {
			if at, earlier := c.flush(ctx, stmts); earlier != nil {
				return at, earlier
			}
			return i, err
		}
	}
	return c.flush(ctx, stmts)
}

// staysPinned reports whether no handler's statement or trigger can follow under a statement's pin.
func (c *conn) staysPinned(before, after []engine.Stmt) bool {
	if i := slices.IndexFunc(before, func(s engine.Stmt) bool { return s.Op == engine.OpBegin }); i >= 0 {
		// Only transactions that run handlers' statements limit them.
		return before[i].Mode.StatementLimit == 0
	}
	return c.pgx.PgConn().TxStatus() == 'I' || len(after) > 0 && c.driver.catalog[after[0].Op].pinned
}

// commands is the SQL that a Stmt stands for: its own, with what must come before and after it.
type commands struct {
	before, main, after string
	// single says that main takes each column's one value.
	single bool
}

func (d *driver) commands(s *engine.Stmt) commands {
	switch s.Op {
	case engine.OpUser:
		return commands{main: s.SQL}
	case engine.OpScript:
		return commands{}
	case engine.OpBegin:
		return commands{before: begin, main: d.configure[s.Mode.Relaxed][s.Mode.Lock]}
	case engine.OpSavepoint:
		return commands{main: "SAVEPOINT " + s.SQL}
	case engine.OpRollbackTo:
		return commands{main: "ROLLBACK TO " + s.SQL}
	}
	switch own := d.catalog[s.Op]; {
	case own.pinned:
		return commands{before: pin, main: own.sql, after: unpin}
	case own.single != "" && reflect.ValueOf(s.Args[0]).Len() == 1:
		return commands{main: own.single, single: true}
	default:
		return commands{main: own.sql}
	}
}

func (c *conn) prepare(ctx context.Context, session *session, s *engine.Stmt, cmds commands) error {
	if s.Op == engine.OpScript {
		return c.pgx.PgConn().Exec(ctx, s.SQL).Close()
	}
	for _, sql := range []string{cmds.before, cmds.main, cmds.after} {
		if err := session.prepare(ctx, sql, s.Op == engine.OpUser); err != nil {
			return err
		}
	}
	return nil
}

var binaryFormat = []int16{pgx.BinaryFormatCode}

func (c *conn) queue(session *session, i int, s *engine.Stmt, cmds commands) error {
	var values [][]byte
	var oids []uint32
	formats := binaryFormat
	switch s.Op {
	case engine.OpScript:
		return nil
	case engine.OpUser:
		description := session.known[s.SQL]
		if err := engine.Contain(func() error { return session.builder.Build(c.pgx.TypeMap(), description, s.Args) }); err != nil {
			return &argumentError{err.Error()}
		}
		if values, formats = session.builder.ParamValues, session.builder.ParamFormats; description != nil {
			oids = description.ParamOIDs
		}
	case engine.OpBegin:
		m := s.Mode
		values, oids = binaryArgs([]any{millis(m.LockWait), millis(m.StatementLimit), millis(m.IdleLimit)}, false)
	default:
		values, oids = binaryArgs(s.Args, cmds.single)
	}
	add := func(sql string, main bool, values [][]byte, oids []uint32, formats []int16) {
		if sql == "" {
			return
		}
		if d := session.known[sql]; d != nil && d.Name != "" {
			c.batch.ExecStatement(d, values, formats, resultFormats(s, main))
		} else {
			c.batch.ExecParams(sql, values, oids, formats, resultFormats(s, main))
		}
		c.sent = append(c.sent, command{i, main})
	}
	add(cmds.before, false, nil, nil, nil)
	add(cmds.main, true, values, oids, formats)
	add(cmds.after, false, nil, nil, nil)
	return nil
}

func resultFormats(s *engine.Stmt, main bool) []int16 {
	if main && s.Scan != nil {
		return binaryFormat
	}
	return nil
}

// argumentError hides its cause, which could be taken for a failure of the connection.
type argumentError struct{ text string }

func (e *argumentError) Error() string { return e.text }

// millis is a limit as PostgreSQL's settings take it.
func millis(d time.Duration) string {
	return strconv.FormatInt(min((d+time.Millisecond-1).Milliseconds(), 1<<31-1), 10)
}

// flush sends the batch in one round trip and reads its results.
func (c *conn) flush(ctx context.Context, stmts []engine.Stmt) (int, error) {
	sent := c.sent
	if len(sent) == 0 {
		return 0, nil
	}
	results := c.pgx.PgConn().ExecBatch(ctx, c.batch)
	c.batch, c.sent = &pgconn.Batch{}, c.sent[:0]
	for _, cmd := range sent {
		err := errors.New("the server sent too few results")
		if results.NextResult() {
			err = read(results.ResultReader(), &stmts[cmd.stmt], cmd.main)
			if err == nil {
				continue
			}
			_ = results.Close()
		} else if cause := results.Close(); cause != nil {
			err = cause
		}
		return cmd.stmt, err
	}
	return sent[len(sent)-1].stmt, results.Close()
}

func read(result *pgconn.ResultReader, s *engine.Stmt, main bool) (err error) {
	if main && s.Scan != nil {
		for r := new(row); err == nil && result.NextRow(); {
			*r = result.Values()
			err = s.Scan(r)
		}
	}
	tag, failed := result.Close()
	switch {
	case failed != nil:
		return failed
	case s.Op == engine.OpUser:
		s.Affected = tag.RowsAffected()
	case s.Op == engine.OpCommit && tag.String() != "COMMIT":
		return errRolledBack
	}
	return err
}
