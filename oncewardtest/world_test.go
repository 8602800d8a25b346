package oncewardtest_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/goleak"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/oncewardtest"
	"github.com/onceward/onceward/oncewardtest/postgrestest"
	"github.com/onceward/onceward/oncewardtest/sqlitetest"
	"github.com/onceward/onceward/postgres"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	schema = `CREATE TABLE ledger (entry text NOT NULL)`
	enter  = `INSERT INTO ledger VALUES ($1)`
)

type job = onceward.Job[int]

// database is a store with a ledger that has no unique index, so that a repeated effect shows.
type database struct {
	store onceward.Store
	db    *sql.DB
	// live runs a statement on the job's own transaction.
	live func(ctx context.Context, sql string, args ...any) error
	// produce is SQL that submits a credit and publishes an event.
	produce string
}

func liveOn(lend func(context.Context) (*sql.Tx, error)) func(context.Context, string, ...any) error {
	return func(ctx context.Context, sql string, args ...any) error {
		tx, err := lend(ctx)
		if err == nil {
			_, err = tx.ExecContext(ctx, sql, args...)
		}
		return err
	}
}

func onSQLite(t *testing.T) database {
	store := sqlitetest.Open(t, schema)
	return database{store, store.DB(), liveOn(store.Tx), `
		INSERT INTO onceward_submit (type, key, payload) VALUES ('credit', 'a', '1');
		INSERT INTO onceward_publish (exchange, routing_key, body) VALUES ('bank', 'paid', '1')`}
}

func onPool(t *testing.T) database {
	url := os.Getenv(testenv.PostgresVariable)
	if url == "" {
		url = testenv.Postgres(t) // which skips or fails
	}
	pool := postgrestest.Open(t, url, schema)
	store, db := postgres.FromPool(pool), stdlib.OpenDBFromPool(pool)
	t.Cleanup(func() { _ = db.Close() })
	return database{store, db, func(ctx context.Context, sql string, args ...any) error {
		tx, err := store.Tx(ctx)
		if err == nil {
			_, err = tx.Exec(ctx, sql, args...)
		}
		return err
	}, `SELECT onceward.submit('credit', 'a', '1'), onceward.publish('bank', 'paid', '1')`}
}

func onDB(t *testing.T) database {
	d := onPool(t)
	store := postgres.FromDB(d.db)
	d.store, d.live = store, liveOn(store.Tx)
	return d
}

var databases = map[string]func(*testing.T) database{"sqlite": onSQLite, "postgres": onPool}

func eachDatabase(t *testing.T, test func(*testing.T, database)) {
	t.Parallel()
	for name, open := range databases {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t, open(t)) })
	}
}

// ledger lists the entries in order of their text.
func (d database) ledger(t *testing.T) string {
	t.Helper()
	rows, err := d.db.Query(`SELECT entry FROM ledger ORDER BY entry`)
	check(t, err)
	defer rows.Close()
	var entries []string
	for rows.Next() {
		entries = append(entries, "")
		check(t, rows.Scan(&entries[len(entries)-1]))
	}
	check(t, rows.Err())
	return strings.Join(entries, " ")
}

func enterKey(_ context.Context, j *job) error {
	j.Queue(enter, j.Key)
	return nil
}

func keys(runs []oncewardtest.Run) string {
	var keys []string
	for _, r := range runs {
		keys = append(keys, r.Key)
	}
	return strings.Join(keys, " ")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect compares what the two values print as.
func expect(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
