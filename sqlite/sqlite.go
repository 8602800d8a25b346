// Package sqlite keeps Onceward's jobs in a SQLite file, beside the application's own tables.
//
// Every connection uses WAL, synchronous FULL, full fsync and foreign keys, and every write
// transaction begins IMMEDIATE. Processes on one machine can share the file, which must be on a
// local disk.
package sqlite

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/sqlitefile"
	"github.com/onceward/onceward/internal/sqlloan"
)

// Option is a setting of a store.
type Option struct{ namespace string }

// Namespace sets the prefix of Onceward's tables, so that applications can share a file. The default
// is "onceward".
func Namespace(name string) Option { return Option{namespace: name} }

// Store is a SQLite file.
type Store struct {
	driver     *driver
	db, reader *sql.DB
}

// Open opens the file at path, and creates it if it is missing.
func Open(path string, options ...Option) (*Store, error) {
	name := engine.DefaultNamespace
	for _, o := range options {
		name = o.namespace
	}
	if err := engine.CheckNamespace(name); err != nil {
		return nil, err
	}
	if path == "" || path == ":memory:" || strings.HasPrefix(path, "file:") {
		return nil, fmt.Errorf("%q is not the path of a SQLite file: jobs must be kept on disk", path)
	}
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := sqlitefile.CheckLog(abs); err != nil {
		return nil, err
	}
	connector := func(settings string) sqldriver.Connector {
		c, invalid := sqlite.NewConnector(sqlitefile.URL(abs, everyConnection+settings))
		err = errors.Join(err, invalid)
		return c
	}
	own, users, readers := connector(""), connector("&_txlock=immediate"), connector("&_pragma=query_only(1)")
	if err != nil {
		return nil, err
	}
	s := &Store{driver: newDriver(name, own), db: sql.OpenDB(users), reader: sql.OpenDB(readers)}
	s.reader.SetMaxOpenConns(2 * readConns)
	s.reader.SetMaxIdleConns(2 * readConns)
	if err := s.driver.useWAL(); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", abs, err), s.Close())
	}
	return s, nil
}

const everyConnection = "_pragma=busy_timeout(15000)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)" +
	"&_pragma=foreign_keys(1)&_pragma=journal_size_limit(67108864)&_time_format=sqlite"

// Close closes the file. Call it after Run has returned.
func (s *Store) Close() error { return errors.Join(s.db.Close(), s.reader.Close(), s.driver.close()) }

// Driver is for this module's own use.
func (s *Store) Driver() engine.Driver { return s.driver }

// DB is the file for the application's own work outside handlers. Its transactions take the write
// lock as they begin.
func (s *Store) DB() *sql.DB { return s.db }

// Reader is the file for reading only. A handler can use it without holding up any writer.
func (s *Store) Reader() *sql.DB { return s.reader }

// Tx returns the transaction of the job that ctx belongs to, opening it if need be. Whatever the
// handler has queued so far has run. It commits if the handler returns nil; Commit, Rollback and SQL
// that would end it fail the attempt. It holds the file's only write lock, so the handler should be brief.
func (s *Store) Tx(ctx context.Context) (*sql.Tx, error) {
	return engine.Lend(ctx, s.driver, func(lent engine.Conn, run *engine.Run) (*sql.Tx, func(bool), error) {
		c := lent.(*conn)
		return sqlloan.Lend(c, run, c.alive)
	})
}

// Join lets Type.SubmitTx and App.PublishTx write in the caller's own transaction on this file.
func (s *Store) Join(tx *sql.Tx) engine.Runner { return joined{s.driver, tx} }
