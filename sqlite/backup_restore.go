package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"modernc.org/sqlite"
	lib "modernc.org/sqlite/lib"

	"github.com/onceward/onceward/internal/sqlitefile"
)

// ErrInUse is a database that Restore left alone because it is open, in this process or another.
var ErrInUse = errors.New("the database is in use: stop every process that has it open")

// Restore makes the database at path a copy of a backup, which it checks first and does not change.
// The database may be missing or damaged. What was there is kept under the name that Restore returns,
// which is empty if there was nothing.
//
// Everything since the backup is forgotten, keys included. Those jobs can run again, with the same
// Job.ID, and repeat their calls to the outside.
func Restore(ctx context.Context, backup, path string) (kept string, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("restoring %s to %s: %w", backup, path, err)
		}
	}()
	source, err := openBackup(ctx, backup, path)
	if err != nil {
		return "", err
	}
	defer source.Close()
	// SQLite keeps its log beside a link's target.
	file := path
	if target, err := filepath.EvalSymlinks(path); err == nil {
		file = target
	}
	kept = file + ".replaced-" + time.Now().UTC().Format("20060102T150405.000Z")
	err = withCopy(ctx, source, file, func(staged string) error {
		if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
			if err := overwrite(ctx, staged, file, kept); !damaged(err) {
				return err
			}
		}
		return replace(staged, file, kept)
	})
	if vacant(kept) == nil {
		kept = ""
	}
	return kept, err
}

func damaged(err error) bool {
	return errors.Is(err, errDamaged) || code(err) == lib.SQLITE_CORRUPT || code(err) == lib.SQLITE_NOTADB
}

func openBackup(ctx context.Context, backup, path string) (*sql.DB, error) {
	from, err := os.Stat(backup)
	if err != nil {
		return nil, err
	}
	if to, err := os.Stat(path); err == nil && os.SameFile(from, to) {
		return nil, errors.New("they are the same file")
	}
	if err := sqlitefile.CheckLog(backup); err != nil {
		return nil, err
	}
	db, err := sqlitefile.Open(backup, "mode=ro")
	if err != nil {
		return nil, err
	}
	// An empty file, such as a failed download leaves, is a sound database to SQLite.
	var ours bool
	err = db.QueryRowContext(ctx, "SELECT count(*) > 0 FROM sqlite_schema WHERE name GLOB '*_jobs_listed'").Scan(&ours)
	if err == nil && !ours {
		err = errors.New("it has none of Onceward's tables")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("reading the backup: %w", err), db.Close())
	}
	return db, nil
}

// overwrite saves a sound database as kept, and changes all its pages in one transaction. SQLite's own
// locks and log then cover a crash, and a process that starts meanwhile.
func overwrite(ctx context.Context, staged, path, kept string) error {
	// In WAL mode even an idle connection holds a shared lock, which this exclusive one cannot pass.
	db, err := sqlitefile.Open(path, "mode=rw&_pragma=locking_mode(EXCLUSIVE)")
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, "BEGIN EXCLUSIVE; COMMIT; PRAGMA synchronous = FULL; PRAGMA fullfsync = 1")
	if code(err) == lib.SQLITE_BUSY {
		return ErrInUse
	} else if err != nil {
		return err
	}
	if err := snapshot(ctx, db, kept); err != nil {
		return err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(raw any) error {
		pages, err := raw.(restorer).NewRestore(sqlitefile.URL(staged, "mode=ro"))
		if err != nil {
			return err
		}
		_, err = pages.Step(-1)
		return errors.Join(err, pages.Finish())
	})
}

type restorer interface {
	NewRestore(source string) (*sqlite.Backup, error)
}

// replace moves aside whatever remains of a database that is missing or damaged, and its log with it.
func replace(staged, path, kept string) error {
	for _, suffix := range fileSuffixes {
		if err := os.Rename(path+suffix, kept+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return place(staged, path)
}
