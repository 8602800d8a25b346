package postgres

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/internal/engine"
)

// liveTx is a job's transaction as a pgx.Tx, or a savepoint within it. It checks each statement, and
// gives out nothing that leads to the connection.
type liveTx struct {
	*loan
	savepoint string
	closed    bool
}

type loan struct {
	conn *pgx.Conn
	run  *engine.Run
	// prepared maps the names that Prepare has given to their SQL.
	prepared   map[string]string
	savepoints int
	// finish closes the latest result, which a handler may have left open.
	finish func()
}

func lendTx(lent engine.Conn, run *engine.Run) (pgx.Tx, func(bool), error) {
	c := lent.(*conn)
	l := &loan{conn: c.pgx, run: run, finish: func() {}}
	socket := c.pgx.PgConn().Conn()
	return &liveTx{loan: l}, func(force bool) {
		if !force {
			spare := context.AfterFunc(run.Context(), func() { _ = socket.Close() })
			if l.finish(); !spare() {
				c.close() // or its pool would lend it out again
			}
			return
		}
		// The handler may be in the middle of a call. Only the socket is safe to touch.
		_ = socket.Close()
		c.detach()
		c.abandoned = true
	}, nil
}

func (t *liveTx) allow(sql string) error {
	if t.closed {
		return pgx.ErrTxClosed
	}
	if named, ok := t.prepared[sql]; ok {
		sql = named
	}
	return t.run.Allow(sql)
}

// harmless stands for the SQL of a call that has none.
const harmless = "SELECT"

func (t *liveTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if err := t.allow(sql); err != nil {
		return pgconn.CommandTag{}, err
	}
	return t.conn.Exec(ctx, sql, args...)
}

func (t *liveTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if err := t.allow(sql); err != nil {
		return refusedRows{err: err}, err
	}
	rows, err := t.conn.Query(ctx, sql, args...)
	if err == nil {
		t.finish = rows.Close
	}
	return liveRows{rows}, err
}

func (t *liveTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if err := t.allow(sql); err != nil {
		return refusedRows{err: err}
	}
	row := t.conn.QueryRow(ctx, sql, args...)
	t.finish = func() { _ = row.Scan() }
	return row
}

func (t *liveTx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	err := t.allow(harmless)
	for i := 0; i < b.Len() && err == nil; i++ {
		err = t.allow(b.QueuedQueries[i].SQL)
	}
	if err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	results := t.conn.SendBatch(ctx, b)
	t.finish = func() { _ = results.Close() }
	return results
}

func (t *liveTx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	if err := t.allow(harmless); err != nil {
		return 0, err
	}
	return t.conn.CopyFrom(ctx, table, columns, rows)
}

func (t *liveTx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if err := t.allow(sql); err != nil {
		return nil, err
	}
	if t.prepared == nil {
		t.prepared = map[string]string{}
	}
	t.prepared[name] = sql
	return t.conn.Prepare(ctx, name, sql)
}

// LargeObjects can be had only from one of pgx's own transactions, so one is begun with no BEGIN. If
// that fails, so has the attempt.
func (t *liveTx) LargeObjects() pgx.LargeObjects {
	err := t.allow(harmless)
	if err == nil {
		var inner pgx.Tx
		if inner, err = t.conn.BeginTx(t.run.Context(), pgx.TxOptions{BeginQuery: harmless}); err == nil {
			return inner.LargeObjects()
		}
	}
	_ = t.run.Fail(err)
	return pgx.LargeObjects{}
}

func (t *liveTx) Begin(ctx context.Context) (pgx.Tx, error) {
	t.savepoints++
	nested := &liveTx{loan: t.loan, savepoint: "nested_" + strconv.Itoa(t.savepoints)}
	if _, err := t.Exec(ctx, "SAVEPOINT "+nested.savepoint); err != nil {
		return nil, err
	}
	return nested, nil
}

func (t *liveTx) Commit(ctx context.Context) error   { return t.end(ctx, "Commit", "RELEASE ") }
func (t *liveTx) Rollback(ctx context.Context) error { return t.end(ctx, "Rollback", "ROLLBACK TO ") }

func (t *liveTx) end(ctx context.Context, method, verb string) error {
	if t.savepoint == "" {
		return t.run.Forbid(method)
	}
	_, err := t.Exec(ctx, verb+t.savepoint)
	t.closed = true
	return err
}

func (t *liveTx) Conn() *pgx.Conn { return nil }

type liveRows struct{ pgx.Rows }

func (liveRows) Conn() *pgx.Conn { return nil }

// refusedRows is the result of a query that was not sent.
type refusedRows struct {
	pgx.Rows
	err error
}

func (refusedRows) Close()                                       {}
func (refusedRows) Next() bool                                   { return false }
func (refusedRows) CommandTag() pgconn.CommandTag                { return pgconn.CommandTag{} }
func (refusedRows) FieldDescriptions() []pgconn.FieldDescription { return nil }
func (r refusedRows) Err() error                                 { return r.err }
func (r refusedRows) Scan(...any) error                          { return r.err }
