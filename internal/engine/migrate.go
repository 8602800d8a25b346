package engine

import (
	"context"
	"fmt"
)

// migrate brings the schema up to date and runs the setup statements. Racing processes take turns
// under a transaction's lock, and a current schema needs no right to change it.
func (e *Engine) migrate(ctx context.Context) error {
	scripts := e.driver.Migrations()
	version, err := e.version(ctx, reader{e})
	if err == nil && e.NoMigrate && version < len(scripts) {
		err = fmt.Errorf("the database has schema version %d and this program needs %d: migrate it first", version, len(scripts))
	}
	if err != nil || e.NoMigrate || version == len(scripts) && len(e.Setup) == 0 {
		return err
	}

	conn, err := e.driver.Acquire(ctx, Write)
	if err != nil {
		return e.unavailable(err)
	}
	defer conn.Release()
	if _, err := conn.Run(ctx, []Stmt{{Op: OpBegin, Mode: &Mode{Lock: Schema, IdleLimit: idleLimit}}}); err != nil {
		return e.unavailable(err)
	}
	if version, err = e.version(ctx, conn); err != nil {
		return err
	}
	for ; version < len(scripts); version++ {
		if _, err := conn.Run(ctx, []Stmt{{Op: OpScript, SQL: scripts[version]}}); err != nil {
			return fmt.Errorf("migration %d: %w", version+1, e.unavailable(err))
		}
	}
	for i, sql := range e.Setup {
		if _, err := conn.Run(ctx, []Stmt{{Op: OpScript, SQL: sql}}); err != nil {
			return fmt.Errorf("setup statement %d: %w", i+1, e.unavailable(err))
		}
	}
	if _, err := e.version(ctx, conn); err != nil { // a new table may hide another
		return err
	}
	_, err = conn.Run(ctx, []Stmt{{Op: OpCommit}})
	return e.unavailable(err)
}

// Migrations returns the scripts that the database has yet to run.
func Migrations(ctx context.Context, driver Driver) ([]string, error) {
	e := &Engine{driver: driver}
	version, err := e.version(ctx, reader{e})
	if err != nil {
		return nil, err
	}
	return driver.Migrations()[version:], nil
}

// version reads the schema's version, zero if there is none, and with it the installation's name.
// It fails if the schema is newer than this program, or hides an application's table.
func (e *Engine) version(ctx context.Context, db Runner) (int, error) {
	var installed, version int64
	var hidden string
	_, err := db.Run(ctx, []Stmt{{Op: OpInstalled, Scan: scanOne(&installed)}})
	if err == nil && installed != 0 {
		_, err = db.Run(ctx, []Stmt{{Op: OpVersion, Scan: scanOne(&version, &e.installation)}, {Op: OpHidden, Scan: scanOne(&hidden)}})
	}
	if err != nil {
		return 0, fmt.Errorf("reading the schema version: %w", e.unavailable(err))
	}
	if hidden != "" {
		return 0, fmt.Errorf("the role has the name of Onceward's schema, so a table there hides %q from it: use a role or a "+
			"namespace of another name, or run ALTER ROLE CURRENT_USER SET search_path = public", hidden)
	}
	if known := len(e.driver.Migrations()); int(version) > known {
		return 0, fmt.Errorf("the database has schema version %d and this program knows only %d: upgrade the program", version, known)
	}
	return int(version), nil
}
