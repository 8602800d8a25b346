package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/onceward/onceward/internal/sqlitefile"
)

// fileSuffixes end the names of all that SQLite takes for one database. The file itself is last.
var fileSuffixes = []string{"-journal", "-wal", "-shm", ""}

var errDamaged = errors.New("it is damaged")

// Backup writes the whole database, with the application's tables, to a new file that only its owner
// can read. The copy is of one moment, and writers carry on meanwhile. The file appears only once it
// is complete, checked and on disk. If path is taken, the error is fs.ErrExist. See Restore.
func (s *Store) Backup(ctx context.Context, path string) error {
	if err := snapshot(ctx, s.db, path); err != nil {
		return fmt.Errorf("backing up to %s: %w", path, err)
	}
	return nil
}

func snapshot(ctx context.Context, db *sql.DB, path string) error {
	if err := vacant(path); err != nil {
		return err
	}
	return withCopy(ctx, db, path, func(staged string) error { return place(staged, path) })
}

// vacant fails if a database at path would replace a file, or be mixed with an old log.
func vacant(path string) error {
	for _, suffix := range fileSuffixes {
		if _, err := os.Lstat(path + suffix); err == nil {
			return fmt.Errorf("%w: %s was left as it is", fs.ErrExist, path+suffix)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// withCopy calls use with a checked and synced copy of db, under a temporary name beside path.
func withCopy(ctx context.Context, db *sql.DB, path string, use func(staged string) error) error {
	// SQLite would take a relative name that begins with "file:" for a URL.
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = db.ExecContext(ctx, "VACUUM INTO $1", file.Name())
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = checkIntegrity(ctx, file.Name())
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return err
	}
	return use(file.Name())
}

// checkIntegrity also compares the indexes with their tables, since it is an index that knows a key.
func checkIntegrity(ctx context.Context, path string) error {
	db, err := sqlitefile.Open(path, "mode=ro&_pragma=cache_size(-65536)")
	if err != nil {
		return err
	}
	defer db.Close()
	var verdict string
	if err := db.QueryRowContext(ctx, "PRAGMA integrity_check(1)").Scan(&verdict); err != nil || verdict == "ok" {
		return err
	}
	return fmt.Errorf("%w: %s", errDamaged, verdict)
}

// place gives a file its name for good. A link, unlike a rename, cannot replace a file that has
// appeared meanwhile, but some file systems have none.
func place(staged, path string) error {
	if os.Link(staged, path) != nil {
		if err := vacant(path); err != nil {
			return err
		}
		if err := os.Rename(staged, path); err != nil {
			return err
		}
	}
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a directory
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
