package worker

import (
	"context"
	"database/sql"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/postgres"
	"github.com/onceward/onceward/sqlite"
)

// Database is where one run keeps its tables.
type Database struct {
	// URL is a PostgreSQL URL, or the path of a SQLite file.
	URL       string
	Namespace string
}

// IsPostgres tells the two kinds of URL apart.
func (d Database) IsPostgres() bool {
	return strings.HasPrefix(d.URL, "postgres://") || strings.HasPrefix(d.URL, "postgresql://")
}

// Table is the full name of a table in the namespace.
func (d Database) Table(name string) string {
	if d.IsPostgres() {
		return d.Namespace + "." + name
	}
	return d.Namespace + "_" + name
}

// Connection is an open Database.
type Connection struct {
	Store onceward.Store
	// SQL reaches the same database without the engine.
	SQL   *sql.DB
	Close func() error
}

// Open connects. On PostgreSQL, tune may change the pool's settings.
func (d Database) Open(ctx context.Context, tune ...func(*pgxpool.Config)) (*Connection, error) {
	if !d.IsPostgres() {
		store, err := sqlite.Open(d.URL, sqlite.Namespace(d.Namespace))
		if err != nil {
			return nil, err
		}
		return &Connection{store, store.DB(), store.Close}, nil
	}
	config, err := pgxpool.ParseConfig(d.URL)
	if err != nil {
		return nil, err
	}
	for _, change := range tune {
		change(config)
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	db := stdlib.OpenDBFromPool(pool)
	return &Connection{postgres.FromPool(pool, postgres.Namespace(d.Namespace)), db, func() error {
		defer pool.Close()
		return db.Close()
	}}, nil
}
