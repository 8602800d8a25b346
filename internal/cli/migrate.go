package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service"
	"github.com/onceward/onceward/internal/sqltext"
)

// Migrate creates or updates the tables, and runs the setup statements.
func (t *Terminal) Migrate(ctx context.Context, cfg *config.Config) error {
	if err := service.Migrate(ctx, cfg); err != nil {
		return err
	}
	return t.Answer(map[string]any{"current": true, "setup": len(cfg.Setup)}, func() {
		t.Say("The schema is current. Ran %s.", Count(len(cfg.Setup), "setup statement"))
	})
}

// PrintMigration prints what Migrate would run, as one transaction.
func (t *Terminal) PrintMigration(ctx context.Context, cfg *config.Config) error {
	scripts, err := service.Migrations(ctx, cfg)
	if errors.Is(err, onceward.ErrUnavailable) || errors.Is(err, service.ErrNoFile) {
		return fmt.Errorf("the SQL depends on the schema's version, so --sql needs a database that it can read: %w", err)
	} else if err != nil {
		return err
	}
	sql := "-- The schema is current, and there are no setup statements.\n"
	if statements := slices.Concat(scripts, cfg.Setup); len(statements) > 0 {
		sql = transaction(cfg.Database.Dialect, statements)
	}
	return t.Answer(map[string]any{"migrations": len(scripts), "setup": len(cfg.Setup), "sql": sql}, func() { fmt.Fprint(t.Out, sql) })
}

func transaction(dialect sqltext.Dialect, statements []string) string {
	parts := []string{"-- Run with: psql -v ON_ERROR_STOP=1 -f FILE\nBEGIN;"}
	if dialect == sqltext.SQLite {
		parts[0] = "-- Run with: sqlite3 -bail DATABASE < FILE\nBEGIN IMMEDIATE;"
	}
	for _, sql := range statements {
		sql = strings.TrimSpace(sql)
		if lastLine := sql[strings.LastIndex(sql, "\n")+1:]; strings.Contains(lastLine, "--") {
			sql += "\n"
		}
		parts = append(parts, strings.TrimSuffix(sql, ";")+";")
	}
	return strings.Join(append(parts, "COMMIT;\n"), "\n\n")
}
