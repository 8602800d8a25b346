package check

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/sqlitefile"
	"github.com/onceward/onceward/internal/sqltext"
)

// KeyVariable holds the key for a count command.
const KeyVariable = "ONCEWARD_KEY"

// A counter says how many effects a key has had.
type counter interface {
	count(ctx context.Context, key string) (int, error)
	Close() error
}

func isPostgres(database string) bool {
	return strings.HasPrefix(database, "postgres://") || strings.HasPrefix(database, "postgresql://")
}

type queryCounter struct {
	*sql.DB
	query string
}

// newQueryCounter connects to nothing yet: the consumer may be the one to create the database.
func newQueryCounter(database, query string) (counter, error) {
	dialect, open := sqltext.SQLite, openSQLite
	if isPostgres(database) {
		dialect, open = sqltext.Postgres, openPostgres
	}
	bound, names, err := sqltext.Bind(dialect, query)
	if err != nil {
		return nil, fmt.Errorf("--count: %w", err)
	}
	if !slices.Equal(names, []string{"key"}) {
		return nil, errors.New("--count must use @key, outside quotes, and no other parameter: SELECT count(*) FROM ledger WHERE op = @key")
	}
	db, err := open(database)
	if err != nil {
		return nil, err
	}
	return queryCounter{db, bound}, nil
}

func openPostgres(database string) (*sql.DB, error) {
	config, err := pgx.ParseConfig(database)
	if err != nil {
		return nil, fmt.Errorf("--database: %w", err)
	}
	return stdlib.OpenDB(*config), nil
}

// openSQLite never creates the file. It opens it for writing all the same, because a reader must
// roll back the journal that a killed writer left.
func openSQLite(path string) (*sql.DB, error) {
	if strings.Contains(path, "://") {
		return nil, errors.New("--database is a SQLite file or a postgres:// URL; for any other, use --count-command")
	}
	return sqlitefile.Open(path, "mode=rw&_pragma=busy_timeout(15000)&_pragma=query_only(1)")
}

func (c queryCounter) count(ctx context.Context, key string) (int, error) {
	tx, err := c.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback() }()
	rows, err := tx.QueryContext(ctx, c.query, key)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	var n sql.Null[int]
	if rows.Next() {
		if err := rows.Scan(&n); err != nil {
			return 0, err
		}
		// Taking the first of several rows would hide the very duplicates that are looked for.
		if rows.Next() {
			return 0, errors.New("the query returned several rows, and must return one number")
		}
	}
	return n.V, rows.Err()
}

type commandCounter struct {
	sandbox     *child.Sandbox
	dir, script string
}

func (c commandCounter) count(ctx context.Context, key string) (int, error) {
	// The sandbox mixes the two streams, and a warning is no part of the number.
	const quietly = `/bin/sh -c "$1" 2>"$2" || { status=$?; cat "$2"; exit $status; }`
	output, err := c.sandbox.Run(ctx, child.Command{
		Program: "/bin/sh", Args: []string{"-c", quietly, "sh", c.script, c.sandbox.Path("count-errors")},
		Dir: c.dir, Env: []string{KeyVariable + "=" + key},
	})
	if err != nil {
		return 0, err
	}
	n, err := strconv.Atoi(output)
	if err != nil {
		return 0, fmt.Errorf("the command must print one whole number, and printed: %s", output[:strings.IndexByte(output+"\n", '\n')])
	}
	return n, nil
}

func (commandCounter) Close() error { return nil }
