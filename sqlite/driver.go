package sqlite

import (
	"context"
	sqldriver "database/sql/driver"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"modernc.org/sqlite"
	lib "modernc.org/sqlite/lib"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/sqltext"
)

//go:embed migrations/001_create.sql
var create string

const readConns = 4

// driver implements engine.Driver with one connection that writes and a few that read.
type driver struct {
	connector sqldriver.Connector
	expand    *strings.Replacer
	catalog   map[engine.Op]statement
	// Each pool holds its idle connections, and nil for one that is not open. Waiters are served in turn.
	writer, readers chan *conn
	closed          chan struct{}
	close           func() error
	// turn belongs to whoever holds the writer.
	turn turn
}

func newDriver(namespace string, connector sqldriver.Connector) *driver {
	d := &driver{
		connector: connector, expand: strings.NewReplacer("{ns}", namespace), catalog: map[engine.Op]statement{},
		writer: make(chan *conn, 1), readers: make(chan *conn, readConns), closed: make(chan struct{}),
	}
	for op, s := range catalog {
		d.catalog[op] = statement{sql: d.expand.Replace(s.sql), echo: s.echo}
	}
	for _, pool := range []chan *conn{d.writer, d.readers} {
		for range cap(pool) {
			pool <- nil
		}
	}
	d.close = sync.OnceValue(func() (err error) {
		close(d.closed)
		for _, pool := range []chan *conn{d.readers, d.writer} {
			for range cap(pool) {
				if c := <-pool; c != nil {
					err = errors.Join(err, c.close())
				}
			}
		}
		return err
	})
	return d
}

func (d *driver) Dialect() sqltext.Dialect { return sqltext.SQLite }
func (d *driver) Writers() int             { return 1 }
func (d *driver) Migrations() []string     { return []string{d.expand.Replace(create)} }

func (d *driver) Acquire(ctx context.Context, use engine.Use) (engine.Conn, error) {
	pool := d.writer
	if use == engine.Read {
		pool = d.readers
	}
	select {
	case c := <-pool:
		if c != nil {
			return c, nil
		}
		c, err := d.connect(ctx, pool)
		if err != nil {
			pool <- nil
			return nil, err
		}
		return c, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", errBusy, ctx.Err())
	case <-d.closed:
		return nil, errClosed
	}
}

// useWAL switches the file to WAL, which lasts. SQLite does not wait for the lock that this needs.
func (d *driver) useWAL() error {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	lent, err := d.Acquire(ctx, engine.Write)
	if err != nil {
		return err
	}
	defer lent.Release()
	c := lent.(*conn)
	var mode string
	c.committing = true
	defer func() { c.committing = false }()
	err = whileBusy(ctx, func() error {
		return c.query(ctx, "PRAGMA journal_mode = WAL", nil, func(r engine.Row) error { return r.Scan(&mode) })
	})
	if err == nil && mode != "wal" {
		err = fmt.Errorf("its journal mode stays %q: keep it on a local disk, where WAL works", mode)
	}
	return err
}

var (
	errBusy       = errors.New("the database is busy")
	errClosed     = errors.New("the store is closed")
	errSlow       = errors.New("the statement ran out of time")
	errRolledBack = errors.New("the transaction was rolled back by an earlier error")
)

func (d *driver) Classify(err error) engine.Fault {
	switch {
	case errors.Is(err, errBusy):
		return engine.Contended
	case errors.Is(err, errClosed):
		return engine.Down
	case errors.Is(err, errSlow):
		return engine.Slow
	}
	switch code(err) {
	case lib.SQLITE_BUSY, lib.SQLITE_LOCKED, lib.SQLITE_PROTOCOL:
		return engine.Contended
	case lib.SQLITE_FULL, lib.SQLITE_IOERR, lib.SQLITE_NOMEM, lib.SQLITE_CANTOPEN, lib.SQLITE_CORRUPT, lib.SQLITE_NOTADB:
		return engine.Down
	}
	if _, ok := errors.AsType[*readOnlyError](err); ok {
		return engine.Down
	}
	return engine.Refused
}

// readOnlyError is a file that the writer cannot write. The same code from Store.Reader is the
// handler's mistake.
type readOnlyError struct{ error }

// code is SQLite's primary result code in err, or zero.
func code(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

// whileBusy repeats f until it gets its lock. It asks far more often than SQLite's own busy handler,
// so that a process gets its turn in another's short pause.
func whileBusy(ctx context.Context, f func() error) error {
	for began := time.Now(); ; time.Sleep(min(pause/4+time.Since(began)/500, 10*time.Millisecond)) {
		if err := f(); code(err) != lib.SQLITE_BUSY || ctx.Err() != nil {
			return err
		}
	}
}

// SQLite has no queue for its write lock. A process that has held it for a whole stint with hardly a
// break pauses, or no other could write until its backlog was gone.
const (
	stint = 40 * time.Millisecond
	pause = 3 * time.Millisecond
)

type turn struct{ began, lastEnded time.Time }

func (t *turn) yield() {
	if idle := time.Since(t.lastEnded); idle >= pause {
		t.began = time.Now()
	} else if time.Since(t.began) > stint {
		time.Sleep(pause - idle)
		t.began = time.Now()
	}
}
