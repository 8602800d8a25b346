//go:build unix

package sqlite_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/sqlitefile"
	"github.com/onceward/onceward/sqlite"
)

// books is a database whose two accounts sum to zero at every commit.
type books struct {
	*sqlite.Store
	t    *testing.T
	path string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openBooks(t *testing.T, path string) books {
	t.Helper()
	store, err := sqlite.Open(path)
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	_, err = onceward.New(t.Context(), store, onceward.Config{Setup: []string{
		"CREATE TABLE IF NOT EXISTS debits (n INTEGER PRIMARY KEY, note BLOB)",
		"CREATE TABLE IF NOT EXISTS credits (n INTEGER PRIMARY KEY, note BLOB)",
	}})
	must(t, err)
	return books{store, t, path}
}

// newBooks has one transfer in its backup, and a second only in its log. The names need escaping in a URL.
func newBooks(t *testing.T) (b books, backup string) {
	t.Helper()
	b, backup = openBooks(t, filepath.Join(t.TempDir(), "a?b #%41.db")), filepath.Join(t.TempDir(), "it's?.db")
	must(t, errors.Join(b.transfer(), b.Backup(t.Context(), backup), b.transfer()))
	return b, backup
}

func (b books) transfer() error {
	_, err := b.DB().Exec(`BEGIN IMMEDIATE; INSERT INTO debits (note) VALUES (randomblob(3000)); INSERT INTO credits (note) VALUES (randomblob(3000)); COMMIT`)
	return err
}

// crash returns the path of a copy of the files, as a kill would leave them.
func (b books) crash() string {
	dir := b.t.TempDir()
	must(b.t, os.CopyFS(dir, os.DirFS(filepath.Dir(b.path))))
	return filepath.Join(dir, filepath.Base(b.path))
}

// transfers counts those in a file, which must be sound and in balance.
func transfers(t *testing.T, path string) (debits int) {
	t.Helper()
	db, err := sqlitefile.Open(path, "mode=ro")
	must(t, err)
	defer db.Close()
	var credits int
	var verdict string
	must(t, db.QueryRow("SELECT (SELECT count(*) FROM debits), (SELECT count(*) FROM credits), integrity_check FROM pragma_integrity_check").Scan(&debits, &credits, &verdict))
	if debits != credits || verdict != "ok" {
		t.Errorf("%s has %d debits and %d credits, and its check says %s", path, debits, credits, verdict)
	}
	return debits
}

func expectTwoTransfers(t *testing.T, path string) {
	t.Helper()
	if got := transfers(t, path); got != 2 {
		t.Errorf("%s has %d transfers, want 2", path, got)
	}
}

func expectFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	if got, err := fs.Glob(os.DirFS(dir), "*"); err != nil || !slices.Equal(got, want) {
		t.Errorf("the folder has %q, %v, want %q", got, err, want)
	}
}

func content(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func TestABackupUnderLoadIsOfOneMoment(t *testing.T) {
	b, _ := newBooks(t)
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	load.Go(func() {
		for ctx.Err() == nil {
			if err := b.transfer(); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for last, grew := 0, 0; grew < 3 && !t.Failed(); {
		dir, before := t.TempDir(), transfers(t, b.path)
		path := filepath.Join(dir, "backup.db")
		must(t, b.Backup(ctx, path))
		n := transfers(t, path)
		if n < before {
			t.Errorf("the backup has %d of the %d transfers that came before it", n, before)
		}
		if n > last {
			last, grew = n, grew+1
		}
		expectFiles(t, dir, "backup.db")
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the backup is %v, %v", info, err)
		}
	}
}

func TestABackupReplacesNothingAndLeavesNoPart(t *testing.T) {
	b, _ := newBooks(t)
	for _, name := range []string{"b.db", "b.db-wal", "b.db-journal"} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("mine"), 0o600))
		if err := b.Backup(t.Context(), filepath.Join(dir, "b.db")); !errors.Is(err, fs.ErrExist) || string(content(t, filepath.Join(dir, name))) != "mine" {
			t.Errorf("beside %s: %v", name, err)
		}
		expectFiles(t, dir, name)
	}

	dir, errs := t.TempDir(), make(chan error)
	for range 2 {
		go func() { errs <- b.Backup(t.Context(), filepath.Join(dir, "b.db")) }()
	}
	if first, second := <-errs, <-errs; (first == nil) == (second == nil) {
		t.Errorf("two backups to one name gave %v and %v", first, second)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := b.Backup(ended, filepath.Join(dir, "c.db")); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled backup gave %v", err)
	}
	expectFiles(t, dir, "b.db")
}

func TestRestoreWhateverIsLeftOfTheDatabase(t *testing.T) {
	b, backup := newBooks(t)
	original := content(t, backup)
	spoil := func(path string) error {
		return errors.Join(os.WriteFile(path, bytes.Repeat([]byte("junk"), 4096), 0o600), os.WriteFile(path+"-wal", []byte("junk"), 0o600))
	}
	for name, mishap := range map[string]func(path string) error{
		"killed":        func(string) error { return nil },
		"only its log":  os.Remove,
		"emptied":       func(path string) error { return os.Truncate(path, 0) },
		"not SQLite":    spoil,
		"copied over":   func(path string) error { return os.WriteFile(path, original, 0o600) },
		"behind a link": func(path string) error { return linkAway(path, filepath.Join(t.TempDir(), "real.db")) },
	} {
		t.Run(name, func(t *testing.T) {
			path := b.crash()
			must(t, mishap(path))
			kept, err := sqlite.Restore(t.Context(), backup, path)
			if must(t, err); name == "killed" || name == "behind a link" {
				expectTwoTransfers(t, kept)
			} else if kept == "" {
				t.Error("nothing was kept")
			}
			must(t, openBooks(t, path).transfer())
			expectTwoTransfers(t, path)
		})
	}
	dir := t.TempDir()
	if kept, err := sqlite.Restore(t.Context(), backup, filepath.Join(dir, "new.db")); err != nil || kept != "" {
		t.Errorf("to a new file: %q, %v", kept, err)
	}
	expectFiles(t, dir, "new.db")
	if !bytes.Equal(content(t, backup), original) {
		t.Error("the backup has changed")
	}
}

func linkAway(path, target string) error {
	return errors.Join(os.Rename(path, target), os.Rename(path+"-wal", target+"-wal"), os.Symlink(target, path))
}

func TestRestoreLeavesAnOpenDatabaseAlone(t *testing.T) {
	b, backup := newBooks(t)
	if kept, err := sqlite.Restore(t.Context(), backup, b.path); !errors.Is(err, sqlite.ErrInUse) || kept != "" {
		t.Errorf("got %q, %v", kept, err)
	}
	expectTwoTransfers(t, b.path)
	must(t, os.WriteFile(b.path, bytes.Repeat([]byte("junk"), 1024), 0o600))
	if _, err := sqlite.Restore(t.Context(), backup, b.path); !errors.Is(err, sqlite.ErrInUse) {
		t.Errorf("once it is damaged: %v", err)
	}
}

func TestAProcessWhoseFileWasDeletedCannotHarmTheRestoredOne(t *testing.T) {
	b, backup := newBooks(t)
	must(t, os.Remove(b.path))
	_, err := sqlite.Restore(t.Context(), backup, b.path)
	must(t, err)
	restored := openBooks(t, b.path)
	must(t, errors.Join(restored.transfer(), b.transfer(), b.transfer(), b.Close()))
	expectTwoTransfers(t, restored.crash())
}

func TestRestoreRefusesABadBackup(t *testing.T) {
	b, backup := newBooks(t)
	good, path := content(t, backup), b.crash()
	for name, bad := range map[string][]byte{
		"empty": nil, "cut short": good[:len(good)-4096], "text": []byte(strings.Repeat("<html>", 100)),
		"a page of junk": slices.Concat(good[:4096], bytes.Repeat([]byte{0xff}, 4096), good[8192:]),
	} {
		must(t, os.WriteFile(backup, bad, 0o600))
		if kept, err := sqlite.Restore(t.Context(), backup, path); err == nil || kept != "" {
			t.Errorf("%s: %q, %v", name, kept, err)
		}
	}
	if _, err := sqlite.Restore(t.Context(), path, path); !strings.Contains(fmt.Sprint(err), "same file") {
		t.Errorf("onto itself: %v", err)
	}
	expectTwoTransfers(t, path)
}

func TestABackupCopiedBesideAnOldLogIsRefused(t *testing.T) {
	b, backup := newBooks(t)
	path := b.crash()
	must(t, sqlitefile.CheckLog(path))
	must(t, os.WriteFile(path, content(t, backup), 0o600))
	if _, err := sqlite.Open(path); !strings.Contains(fmt.Sprint(err), "onceward restore") {
		t.Errorf("opening it gave %v", err)
	}
	if !bytes.Equal(content(t, path), content(t, backup)) {
		t.Error("the file has changed")
	}
}
