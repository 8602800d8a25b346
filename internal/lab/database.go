package lab

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"regexp"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/lab/worker"
)

// database is the lab's own connection to a run's tables.
type database struct {
	worker.Database
	*worker.Connection
	// app submits jobs, as an application would. It never runs one, and the judge never asks it.
	app *onceward.App
}

// effectsTable has no unique constraint, so that a duplicate shows. Only ordered work fills account and turn.
const effectsTable = "CREATE TABLE {effects} (op text NOT NULL, amount bigint NOT NULL, account text NOT NULL DEFAULT '', turn bigint)"

func (s *stage) openDatabase() {
	// An interrupt must not leave it unknown whether the tables were made.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), patience)
	defer cancel()
	conn, err := s.spec.Database.Open(ctx)
	s.must(err)
	s.db = &database{Database: s.spec.Database, Connection: conn}
	s.atEnd(conn.Close)
	if !s.owns.database() {
		s.atEnd(s.db.drop)
	}
	s.db.app, err = onceward.New(ctx, conn.Store, onceward.Config{
		Logger: slog.New(slog.DiscardHandler), Setup: []string{
			s.db.expand(effectsTable),
			// This puts the run's name in that of its notification queue.
			s.db.expand("UPDATE {meta} SET installation = '" + s.db.Namespace + "'"),
		},
	})
	s.must(err)

	if s.database == onSQLite {
		s.site.learn(s.site.versions, "SQLite", s.ask[string]("SELECT sqlite_version()"))
		for _, name := range []string{"journal_mode", "synchronous"} {
			s.site.learn(s.site.settings, "SQLite "+name, s.ask[string]("PRAGMA "+name))
		}
		return
	}
	s.site.learn(s.site.versions, "PostgreSQL", s.ask[string]("SHOW server_version"))
	for _, name := range []string{"fsync", "synchronous_commit", "full_page_writes"} {
		s.site.learn(s.site.settings, "PostgreSQL "+name, s.ask[string]("SHOW "+name))
	}
}

var tableName = regexp.MustCompile(`\{\w+\}`)

// expand puts the namespace on each {table}.
func (d *database) expand(query string) string {
	return tableName.ReplaceAllStringFunc(query, func(name string) string { return d.Table(name[1 : len(name)-1]) })
}

func (d *database) each(ctx context.Context, query string, scan func(*sql.Rows) error) error {
	rows, err := d.SQL.QueryContext(ctx, d.expand(query))
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// ask reads one value.
func (s *stage) ask[T int | string](query string, args ...any) (value T) {
	s.retry(func(ctx context.Context) error {
		err := s.db.SQL.QueryRowContext(ctx, s.db.expand(query), args...).Scan(&value)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		return err
	})
	return value
}

// drop removes the namespace.
func (d *database) drop() error {
	ctx, cancel := context.WithTimeout(context.Background(), callLimit)
	defer cancel()
	script := "DROP SCHEMA IF EXISTS " + d.Namespace + " CASCADE"
	if !d.IsPostgres() {
		const drops = `SELECT coalesce(group_concat('DROP ' || type || ' ' || name, ';'), 'SELECT 1')
			FROM sqlite_schema WHERE type IN ('table', 'view') AND name GLOB $1`
		if err := d.SQL.QueryRowContext(ctx, drops, d.Table("*")).Scan(&script); err != nil {
			return err
		}
	}
	_, err := d.SQL.ExecContext(ctx, script)
	return err
}
