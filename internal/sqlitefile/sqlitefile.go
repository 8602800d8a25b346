// Package sqlitefile holds what everything that opens a SQLite file must do alike.
package sqlitefile

import (
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // the driver
)

// URL names the file at an absolute path, whatever characters that has.
func URL(path, settings string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: settings}).String()
}

// Open gives one connection to a file. It has none of a store's settings, and leaves the journal mode alone.
func Open(path, settings string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", URL(path, settings))
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

// CheckLog refuses a file that is not in WAL mode and yet has a log beside it, as when a backup has
// been copied over a database. SQLite would write the old database's pages into it.
func CheckLog(path string) error {
	if log, err := os.Stat(path + "-wal"); err != nil || log.Size() == 0 {
		return nil
	}
	// The header is read through SQLite, since closing a descriptor of one's own would release the
	// locks that this process holds on the file. An immutable connection ignores the log.
	db, err := Open(path, "mode=ro&immutable=1")
	if err != nil {
		return err
	}
	defer db.Close()
	var rollbackMode bool
	// A failure proves nothing: the read takes no lock, and may meet a checkpoint.
	_ = db.QueryRow("SELECT substr(data, 19, 1) = x'01' FROM sqlite_dbpage WHERE pgno = 1").Scan(&rollbackMode)
	if rollbackMode {
		return fmt.Errorf(`%s-wal belongs to a database that was replaced, and would corrupt this one: `+
			`stop every process that uses the file, and put the backup in place with "onceward restore"`, path)
	}
	return nil
}
