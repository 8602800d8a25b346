package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service"
	"github.com/onceward/onceward/internal/sqltext"
	"github.com/onceward/onceward/sqlite"
)

var errNotSQLite = errors.New("this command is for SQLite: on PostgreSQL use pg_dump and pg_restore, or the server's own backups, and take the whole database")

// Backup copies a SQLite database to a new file. It takes any version of the schema, so that it can
// come before an upgrade.
func (t *Terminal) Backup(ctx context.Context, db config.Database, file string) error {
	if db.Dialect != sqltext.SQLite {
		return errNotSQLite
	}
	if err := service.Exists(db); err != nil {
		return err
	}
	store, err := sqlite.Open(db.Source)
	if err != nil {
		return err
	}
	defer store.Close()
	if err := store.Backup(ctx, file); err != nil {
		return err
	}
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	return t.Answer(map[string]any{"file": file, "bytes": info.Size()}, func() {
		t.Say("Backed up %s to %s (%s).", db.Source, file, humanize.IBytes(uint64(info.Size())))
	})
}

// Restore makes a SQLite database a copy of a backup. Unless yes is set, it asks before it replaces one.
func (t *Terminal) Restore(ctx context.Context, db config.Database, file string, yes bool) error {
	if db.Dialect != sqltext.SQLite {
		return errNotSQLite
	}
	if !yes && service.Exists(db) == nil {
		if err := t.confirm(ctx, fmt.Sprintf("Replace %s with %s, and forget every job and key since that backup?", db.Source, file)); err != nil {
			return err
		}
	}
	kept, err := sqlite.Restore(ctx, file, db.Source)
	if err != nil {
		return err
	}
	return t.Answer(map[string]any{"database": db.Source, "kept": kept}, func() {
		t.Say("Restored %s from %s.", db.Source, file)
		if kept != "" {
			t.Say("What was there is kept as %s.", kept)
		}
		t.Say("Jobs that ended after the backup can run again, and repeat their calls to the outside.")
		t.Say("Jobs that were submitted after it are gone until they are submitted again.")
	})
}
