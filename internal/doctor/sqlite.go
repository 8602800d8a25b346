package doctor

import (
	"context"
	"database/sql"
	"strings"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service"
	"github.com/onceward/onceward/internal/sqlitefile"
)

type sqliteFile struct{ db *sql.DB }

func inspectSQLite(_ context.Context, database config.Database) (inspector, error) {
	if err := service.Exists(database); err != nil {
		return nil, err
	}
	if err := sqlitefile.CheckLog(database.Source); err != nil {
		return nil, err
	}
	// A store would switch the file to WAL as it opened it.
	db, err := sqlitefile.Open(database.Source, "mode=rw&_pragma=query_only(1)&_pragma=busy_timeout(15000)&_pragma=foreign_keys(1)")
	return sqliteFile{db}, err
}

func (f sqliteFile) close() { _ = f.db.Close() }

func (f sqliteFile) prepare(ctx context.Context, sql string) error {
	// The driver compiles a statement at once if nothing follows it.
	stmt, err := f.db.PrepareContext(ctx, strings.TrimSpace(sql))
	if err != nil {
		return err
	}
	defer stmt.Close()
	return nil
}

func (f sqliteFile) durability(ctx context.Context, e *exam) (bool, error) {
	var mode string
	if err := f.db.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(&mode); err != nil {
		return false, err
	}
	if mode != "wal" {
		e.add(Warning, "durability", `"onceward migrate" or serve switches it to WAL, for every program that uses it. Keep it on a local disk.`,
			"The file's journal mode is %s, not WAL, so its schema and jobs were not read.", mode)
		return false, nil
	}
	e.add(OK, "durability", "", "The journal mode is WAL, and Onceward's connections sync every commit.")
	return true, nil
}
