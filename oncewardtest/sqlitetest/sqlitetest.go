// Package sqlitetest gives a test a SQLite file of its own.
package sqlitetest

import (
	"path/filepath"
	"testing"

	"github.com/onceward/onceward/sqlite"
)

// Open makes a temporary file and runs the SQL scripts on it. It is removed when the test ends.
func Open(t testing.TB, scripts ...string) *sqlite.Store {
	t.Helper()
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "test.db"))
	if err != nil {
		t.Fatalf("sqlitetest: %v", err)
	}
	t.Cleanup(func() {
		if err := store.Close(); err != nil {
			t.Errorf("sqlitetest: %v", err)
		}
	})
	for i, script := range scripts {
		if _, err := store.DB().ExecContext(t.Context(), script); err != nil {
			t.Fatalf("sqlitetest: script %d: %v", i+1, err)
		}
	}
	return store
}
