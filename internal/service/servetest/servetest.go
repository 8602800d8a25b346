// Package servetest runs "onceward serve" inside a test, and talks to it as a user would.
package servetest

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // for Rows
	"go.opentelemetry.io/otel/trace"
	_ "modernc.org/sqlite" // for Rows

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service"
	"github.com/onceward/onceward/internal/testenv"
)

// Database is a SQLite file's path or a PostgreSQL URL.
type Database string

// SQLite returns the path for a new file.
func SQLite(t testing.TB) Database { return Database(filepath.Join(t.TempDir(), "jobs.db")) }

// EachDatabase runs a test on a new database of each kind, in parallel.
func EachDatabase(t *testing.T, test func(*testing.T, Database)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { t.Parallel(); test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { t.Parallel(); test(t, Database(testenv.Postgres(t))) })
}

// Postgres reports which kind the database is.
func (d Database) Postgres() bool { return strings.HasPrefix(string(d), "postgres") }

// Rows runs a query of one column, and returns its values with spaces between.
func (d Database) Rows(t testing.TB, query string) string {
	t.Helper()
	driver, source := "sqlite", string(d)+"?_pragma=busy_timeout(30000)"
	if d.Postgres() {
		driver, source = "pgx", string(d)
	}
	db, err := sql.Open(driver, source)
	check(t, err)
	defer db.Close()
	rows, err := db.QueryContext(t.Context(), query)
	check(t, err)
	defer rows.Close()
	var values []string
	for rows.Next() {
		value := sql.NullString{}
		if check(t, rows.Scan(&value)); !value.Valid {
			value.String = "NULL"
		}
		values = append(values, value.String)
	}
	check(t, rows.Err())
	return strings.Join(values, " ")
}

// Programs is the folder of a PostgreSQL server's own psql and pg_dump, which match its version.
func (d Database) Programs(t testing.TB) string {
	t.Helper()
	return d.Rows(t, "SELECT setting FROM pg_config WHERE name = 'BINDIR'")
}

// Expect fails the test unless Rows gives want.
func (d Database) Expect(t testing.TB, query, want string) {
	t.Helper()
	if got := d.Rows(t, query); got != want {
		t.Errorf("%s gives %q, want %q", query, got, want)
	}
}

// File writes a config file, and any other files as pairs of name and content, in a new folder.
func File(t testing.TB, text string, others ...string) string {
	t.Helper()
	dir, files := t.TempDir(), append([]string{config.DefaultFile, text}, others...)
	for i := 0; i < len(files); i += 2 {
		check(t, os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600))
	}
	return filepath.Join(dir, config.DefaultFile)
}

// Options say what to serve.
type Options struct {
	File          string
	Database      Database
	Broker, Roles string
	Traces        trace.TracerProvider
	// Edit may change the config once it is loaded.
	Edit func(*config.Config)
}

// Server is a running server. It stops when the test ends.
type Server struct {
	Client
	App         *onceward.App
	stop        context.CancelFunc
	ready, done chan struct{}
	err         error
	log         log
}

// Launch starts a server, and does not wait for it to be ready.
func Launch(t testing.TB, o Options) *Server {
	t.Helper()
	cfg, err := config.Load(config.Flags{File: o.File, Database: string(o.Database), Broker: o.Broker, Listen: "127.0.0.1:0"})
	check(t, err)
	if o.Edit != nil {
		o.Edit(cfg)
	}
	roles, err := service.ParseRoles(o.Roles)
	check(t, err)
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{T: t, stop: stop, ready: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(s.done)
		s.err = service.Server{
			Config: cfg, Roles: roles, Traces: o.Traces, Log: slog.New(slog.NewTextHandler(&s.log, nil)),
			Ready: func(url string, open *service.Service) { s.URL, s.App = url, open.App; close(s.ready) },
		}.Run(ctx)
	}()
	t.Cleanup(func() {
		if _ = s.Stop(); t.Failed() {
			t.Log(s.Log())
		}
	})
	return s
}

// Start starts a server and waits until it is ready.
func Start(t testing.TB, o Options) *Server {
	t.Helper()
	s := Launch(t, o)
	check(t, s.Ready())
	return s
}

// Ready waits until the server is ready, or returns why it has ended instead.
func (s *Server) Ready() error {
	select {
	case <-s.ready:
		return nil
	case <-s.done:
		return fmt.Errorf("the server ended: %w", s.err)
	}
}

// Stop drains the server, and returns what its Run did.
func (s *Server) Stop() error {
	s.stop()
	<-s.done
	return s.err
}

// Log is what the server has logged so far.
func (s *Server) Log() string {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return s.log.text.String()
}

type log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// Contains fails the test unless text holds every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.2000s", part, text)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
