// Package postgrestest gives a test a PostgreSQL database of its own.
package postgrestest

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Open creates a database on the server at url, whose role needs CREATEDB, and runs the SQL scripts
// in it. The pool is closed and the database dropped when the test ends.
func Open(t testing.TB, url string, scripts ...string) *pgxpool.Pool {
	t.Helper()
	if url == "" {
		t.Fatal("postgrestest: the server's URL is empty")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		t.Fatal("postgrestest: the server's URL cannot be parsed") // the error could quote a password
	}
	server, name := config.ConnConfig.Copy(), "oncewardtest_"+strings.ToLower(rand.Text())
	execute(t, server, "CREATE DATABASE "+name)
	t.Cleanup(func() { execute(t, server, "DROP DATABASE "+name+" WITH (FORCE)") })

	config.ConnConfig.Database = name
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	if err != nil {
		t.Fatalf("postgrestest: %v", err)
	}
	t.Cleanup(pool.Close)
	for i, script := range scripts {
		if _, err := pool.Exec(t.Context(), script); err != nil {
			t.Fatalf("postgrestest: script %d: %v", i+1, err)
		}
	}
	return pool
}

func execute(t testing.TB, server *pgx.ConnConfig, statement string) {
	t.Helper()
	// Not t.Context, which has ended by the time of cleanup.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, server)
	if err != nil {
		t.Fatalf("postgrestest: %v", err)
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, statement); err != nil {
		t.Fatalf("postgrestest: %s: %v", statement, err)
	}
}
