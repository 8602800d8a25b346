package doctor

import (
	"context"
	"errors"

	"github.com/onceward/onceward/internal/declared"
	"github.com/onceward/onceward/internal/service"
	"github.com/onceward/onceward/internal/sqltext"
)

// inspector is a view of a database through which nothing can be written.
type inspector interface {
	// durability reports the settings, and whether a store could be opened without changing them.
	durability(context.Context, *exam) (openable bool, err error)
	// prepare has the database parse and resolve a statement.
	prepare(ctx context.Context, sql string) error
	close()
}

func (e *exam) database(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := e.inspect(ctx)
	switch {
	case errors.Is(err, service.ErrNoFile):
		e.add(Warning, "database", `Check the path. If it is right, run "onceward migrate" and then doctor again.`,
			"%s does not exist yet, so the handlers' SQL was not checked.", e.cfg.Database.Source)
	case err != nil:
		e.add(Problem, "database", "Check the config's database, that it is running, and that this role may use it.", "%v", err)
	}
}

func (e *exam) inspect(ctx context.Context) error {
	open := inspectPostgres
	if e.cfg.Database.Dialect == sqltext.SQLite {
		open = inspectSQLite
	}
	db, err := open(ctx, e.cfg.Database)
	if err != nil {
		return err
	}
	defer db.close()
	openable, err := db.durability(ctx, e)
	if err != nil {
		return err
	}
	current := openable && e.schema(ctx)
	e.statements(ctx, db, current)
	if current {
		return e.stored(ctx)
	}
	return nil
}

// schema reports whether the schema is the one that this program needs.
func (e *exam) schema(ctx context.Context) bool {
	scripts, err := service.Migrations(ctx, e.cfg)
	switch {
	case err != nil:
		e.add(Problem, "schema", "Use the version of onceward that migrated this database, with a role that may read its tables.", "%v", err)
	case len(scripts) > 0:
		e.add(Warning, "schema", `Run "onceward migrate", or start serve.`, "The schema is missing or old, with migrations to run: %d.", len(scripts))
	default:
		e.add(OK, "schema", "", "The schema is current.")
	}
	return err == nil && len(scripts) == 0
}

func (e *exam) statements(ctx context.Context, db inspector, migrated bool) {
	level, remedy := Problem, `Correct the statement. If a new setup statement creates what it needs, run "onceward migrate".`
	if !migrated && len(e.cfg.Setup) > 0 {
		level, remedy = Warning, `The setup statements may not have run yet: run "onceward migrate" and then doctor again.`
	}
	for _, h := range e.cfg.Handlers {
		sound := 0
		for _, st := range h.SQL {
			sql, _, err := declared.Bind(e.cfg.Database.Dialect, st.Run.Value)
			if err != nil {
				continue // the config's check has reported it, and SQLite obeys some PRAGMAs as it prepares them
			}
			if err := db.prepare(ctx, sql); err != nil {
				e.add(level, "sql", remedy, "%v", st.Run.At.Errorf("%w", err))
			} else {
				sound++
			}
		}
		if sound > 0 && sound == len(h.SQL) {
			e.add(OK, "sql", "", "The database can prepare the statements of %q.", h.Name)
		}
	}
}
