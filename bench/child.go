package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/pprof"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "modernc.org/sqlite"
)

// A spec tells a contender's process what to do. It holds passwords, so it travels by pipe.
type spec struct {
	Row, Contender string
	work
	settings
	Seed  uint64
	Count int
	// Database is a URL or a SQLite file. Broker and Queue are set if the row uses RabbitMQ.
	Database, Broker, Queue string
	Listen, Profile         string
}

// A child is a contender's process, as its program sees it. The program sets itself up, calls
// ready, and works until its context ends, which is when the parent closes standard input.
type child struct {
	spec
	released chan struct{}
	profile  *os.File
}

func childMain() error {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	c := &child{released: make(chan struct{})}
	input := json.NewDecoder(os.Stdin)
	if err := input.Decode(&c.spec); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_ = input.Decode(new(bool)) // a word or the end of input: either way, stop waiting
		close(c.released)
		_ = input.Decode(new(bool))
		cancel()
	}()
	if c.Profile != "" {
		var err error
		if c.profile, err = os.Create(c.Profile); err != nil {
			return err
		}
		defer c.profile.Close()
		defer pprof.StopCPUProfile()
	}
	for _, r := range allRows() {
		for _, entrant := range r.contenders {
			if r.name == c.Row && entrant.name == c.Contender {
				return entrant.program(ctx, c)
			}
		}
	}
	return fmt.Errorf("row %q has no contender %q", c.Row, c.Contender)
}

// ready ends the set-up, and returns when the run begins.
func (c *child) ready() {
	runtime.GC()
	c.report(sample{})
	<-c.released
	if c.profile != nil {
		_ = pprof.StartCPUProfile(c.profile) // fails only if one is running
	}
}

// report sends the parent what only this process can measure.
func (c *child) report(s sample) {
	_ = json.NewEncoder(os.Stdout).Encode(s) // with no parent, the context is about to end
}

// backlog is the run's jobs, for a program that stores them itself.
func (c *child) backlog() []credit { return c.credits(c.Seed, c.Count) }

// openPool connects the whole pool now, so that no run pays for logins. The exit closes it.
func (c *child) openPool(ctx context.Context) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(c.Database)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(c.Pool)
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	for range c.Pool {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Release()
	}
	return pool, nil
}

// openSQLite opens a file with the durability that Onceward uses. One connection is SQLite's
// fastest way to write: callers queue in Go, and never sleep on the file's lock.
func openSQLite(path string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", "file:"+path+"?_txlock=immediate&_pragma=busy_timeout(15000)"+
		"&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_pragma=foreign_keys(1)")
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

// An executor runs one statement of an effect.
type executor = func(sql string, args ...any) error

func inPgx(ctx context.Context, tx pgx.Tx) executor {
	return func(sql string, args ...any) error {
		_, err := tx.Exec(ctx, sql, args...)
		return err
	}
}

// statements keeps a peer's SQLite statements prepared, as pgx does by itself.
type statements map[string]*sql.Stmt

// prepare prepares the statements of the work's effect, and any others.
func prepare(db *sql.DB, w work, others ...string) (statements, error) {
	prepared := statements{}
	add := func(query string, _ ...any) (err error) {
		prepared[query], err = db.Prepare(query) //nolint:sqlclosecheck // They last as long as the process.
		return err
	}
	for _, query := range others {
		if err := add(query); err != nil {
			return nil, err
		}
	}
	return prepared, w.apply(credit{}, add)
}

func (s statements) in(tx *sql.Tx) executor {
	return func(query string, args ...any) error {
		_, err := tx.Stmt(s[query]).Exec(args...) //nolint:sqlclosecheck // The transaction closes it.
		return err
	}
}

// inTransaction is pgx.BeginFunc for database/sql.
func inTransaction(db *sql.DB, do func(*sql.Tx) error) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	if err := do(tx); err != nil {
		_ = tx.Rollback() // do's error is the cause
		return err
	}
	return tx.Commit()
}
