package sqlite

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/engine"
)

func openAt(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func writerOf(t *testing.T, s *Store) *conn {
	t.Helper()
	c, err := s.driver.Acquire(t.Context(), engine.Write)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Release)
	return c.(*conn)
}

func TestEveryConnectionIsDurable(t *testing.T) {
	s := openAt(t, filepath.Join(t.TempDir(), "app.db"))
	const settings = `SELECT journal_mode || synchronous || fullfsync || foreign_keys
		FROM pragma_journal_mode, pragma_synchronous, pragma_fullfsync, pragma_foreign_keys`
	const want = "wal211"
	var got string
	for _, db := range []*sql.DB{s.DB(), s.Reader()} {
		if err := db.QueryRow(settings).Scan(&got); err != nil || got != want {
			t.Errorf("got %q, %v", got, err)
		}
	}
	got = ""
	if err := writerOf(t, s).query(t.Context(), settings, nil, func(r engine.Row) error { return r.Scan(&got) }); err != nil || got != want {
		t.Errorf("the writer has %q, %v", got, err)
	}
}

func TestAPathIsOnlyAPath(t *testing.T) {
	dir := t.TempDir()
	odd := filepath.Join(dir, "a b%20?mode=memory#é.db")
	openAt(t, odd)
	if _, err := os.Stat(odd); err != nil {
		t.Error(err)
	}
	text := filepath.Join(dir, "notes.txt")
	if err := os.WriteFile(text, []byte(strings.Repeat("not a database\n", 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, bad := range []string{"", ":memory:", "file::memory:", dir, text, filepath.Join(dir, "missing", "app.db")} {
		if _, err := Open(bad); err == nil || !strings.Contains(err.Error(), bad) {
			t.Errorf("Open(%q) gave %v", bad, err)
		}
	}
}

func TestNothingCommitsAfterARollback(t *testing.T) {
	s := openAt(t, filepath.Join(t.TempDir(), "app.db"))
	if _, err := s.DB().Exec("CREATE TABLE t (n int UNIQUE ON CONFLICT ROLLBACK)"); err != nil {
		t.Fatal(err)
	}
	c := writerOf(t, s)
	if at, err := c.Run(t.Context(), []engine.Stmt{
		{Op: engine.OpBegin, Mode: &engine.Mode{StatementLimit: time.Minute}}, {SQL: "INSERT INTO t VALUES (1), (1)"},
	}); at != 1 || err == nil {
		t.Fatalf("stopped at %d with %v", at, err)
	}
	for _, next := range []engine.Stmt{{SQL: "INSERT INTO t VALUES (2)"}, {Op: engine.OpSavepoint, SQL: "a"}, {Op: engine.OpCommit}} {
		if _, err := c.Run(t.Context(), []engine.Stmt{next}); err == nil {
			t.Errorf("%+v ran", next)
		}
	}
	// The rest of a script gets past any check between statements, and only the commit hook stops it.
	_, _ = c.ExecContext(context.Background(), "INSERT INTO t VALUES (3)", nil)
	var rows int
	if err := s.Reader().QueryRow("SELECT count(*) FROM t").Scan(&rows); err != nil || rows != 0 {
		t.Errorf("%d rows, %v", rows, err)
	}
}

func TestAWriteThroughTheReaderIsNoOutage(t *testing.T) {
	s := openAt(t, filepath.Join(t.TempDir(), "app.db"))
	if _, err := s.Reader().Exec("CREATE TABLE t (n int)"); err == nil || s.driver.Classify(err) != engine.Refused {
		t.Errorf("got %v, of class %v", err, s.driver.Classify(err))
	}
}
