// Package conformance_test holds Onceward to its promises, through the public API, on every store.
//
// A test gets a world (one database with no jobs) from each or eachPostgres, opens any number of
// processes on it with world.open, and checks the effects table, which has no unique constraint: a
// job that committed twice shows as two rows.
package conformance_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/onceward/onceward/internal/faultnet"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/sqlite"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them run at once than there are cores, unless -parallel is given.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

type backend string

const (
	onSQLite backend = "sqlite"
	onPool   backend = "pgxpool"
	onDB     backend = "sqldb"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 120 * time.Second

// ample is a limit that a test both waits out and must stay within, on a machine that stalls.
const ample = 5 * time.Second

// world is one test's database.
type world struct {
	*testing.T
	backend backend
	// ctx ends with the test, or when patience runs out.
	ctx context.Context
	// address is a file's path or a URL. On PostgreSQL the namespace is a schema of the test's own,
	// which is also the search path.
	address, namespace string
	// db is the application's own way in, which no fault touches.
	db *sql.DB
}

// each runs a test on every store, in parallel with other tests.
func each(t *testing.T, test func(*world)) { on(t, test, onSQLite, onPool, onDB) }

func eachPostgres(t *testing.T, test func(*world)) { on(t, test, onPool, onDB) }

func on(t *testing.T, test func(*world), backends ...backend) {
	t.Parallel()
	for _, b := range backends {
		t.Run(string(b), func(t *testing.T) {
			t.Parallel()
			test(newWorld(t, b))
		})
	}
}

func newWorld(t *testing.T, b backend) *world {
	if b == onSQLite {
		return worldAt(t, b, copyOfTemplate(t), "onceward")
	}
	// A schema costs far less than a database.
	server := os.Getenv(testenv.PostgresVariable)
	if server == "" {
		server = testenv.Postgres(t) // skips, and says why
	}
	return worldAt(t, b, server, testenv.Name(t)).furnish()
}

var template struct {
	sync.Once
	file []byte
}

// copyOfTemplate returns the path of a furnished and migrated SQLite file. Under the race detector,
// migrating one takes longer than most tests.
func copyOfTemplate(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "app.db")
	template.Do(func() {
		w := worldAt(t, onSQLite, filepath.Join(t.TempDir(), "template.db"), "onceward").furnish()
		w.open()
		w.exec("PRAGMA wal_checkpoint(TRUNCATE)")
		var err error
		template.file, err = os.ReadFile(w.address)
		w.must(err)
	})
	if err := os.WriteFile(path, template.file, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// worldAt connects to a database, and creates nothing in it.
func worldAt(t *testing.T, b backend, address, namespace string) *world {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	w := &world{T: t, backend: b, ctx: ctx, address: address, namespace: namespace}
	if b == onSQLite {
		file, err := sqlite.Open(address)
		w.must(err)
		t.Cleanup(func() { w.must(file.Close()) })
		w.db = file.DB()
		return w
	}
	var err error
	w.address = w.withParameter(address, "search_path", namespace)
	w.db, err = sql.Open("pgx", w.address)
	w.must(err)
	t.Cleanup(func() { w.must(w.db.Close()) })
	return w
}

// furnish creates the application's tables, with the empty accounts 1 and 2.
func (w *world) furnish() *world {
	if w.postgres() {
		w.schema(w.namespace)
	}
	w.exec(`CREATE TABLE effects (key text NOT NULL, amount bigint NOT NULL);
		CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint NOT NULL CHECK (balance >= 0));
		INSERT INTO accounts VALUES (1, 0), (2, 0)`)
	return w
}

func (w *world) schema(name string) {
	w.exec("CREATE SCHEMA " + name)
	w.Cleanup(func() {
		_, err := w.db.Exec("DROP SCHEMA " + name + " CASCADE")
		w.must(err)
	})
}

func (w *world) withParameter(address, name, value string) string {
	u, err := url.Parse(address)
	w.must(err)
	query := u.Query()
	query.Set(name, value)
	u.RawQuery = query.Encode()
	return u.String()
}

func (w *world) postgres() bool { return w.backend != onSQLite }

// pick chooses between the dialects.
func (w *world) pick(sqlite, postgres string) string {
	if w.postgres() {
		return postgres
	}
	return sqlite
}

// table is the SQL name of one of Onceward's own tables.
func (w *world) table(name string) string { return w.namespace + w.pick("_", ".") + name }

// proxy is a breakable way to PostgreSQL, for settings.via.
func (w *world) proxy() *faultnet.Proxy {
	p, err := faultnet.Start(w.address)
	w.must(err)
	w.Cleanup(p.Close)
	return p
}

func (w *world) exec(query string, args ...any) {
	w.Helper()
	_, err := w.db.ExecContext(w.ctx, query, args...)
	w.must(err)
}

func (w *world) number(query string, args ...any) (n int) {
	w.Helper()
	w.must(w.db.QueryRowContext(w.ctx, query, args...).Scan(&n))
	return n
}

// count is the number of rows in one of Onceward's own tables.
func (w *world) count(table string) int {
	w.Helper()
	return w.number("SELECT count(*) FROM " + w.table(table))
}

func (w *world) balance(account int) int {
	w.Helper()
	return w.number("SELECT balance FROM accounts WHERE id = $1", account)
}

func (w *world) texts(query string, args ...any) (all []string) {
	w.Helper()
	rows, err := w.db.QueryContext(w.ctx, query, args...)
	w.must(err)
	defer rows.Close()
	for rows.Next() {
		var text string
		w.must(rows.Scan(&text))
		all = append(all, text)
	}
	w.must(rows.Err())
	return all
}

// wantEffects checks that the effects table has one row for each of the keys, and no other.
func (w *world) wantEffects(keys ...string) {
	w.Helper()
	got := w.texts("SELECT key FROM effects")
	slices.Sort(got)
	if want := slices.Sorted(slices.Values(keys)); !slices.Equal(got, want) {
		w.Fatalf("%d effects %.600s, want %d %.600s", len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

// unmigrated is the world without Onceward's tables. Call it before opening any process.
func (w *world) unmigrated() *world {
	if w.postgres() {
		return w
	}
	return worldAt(w.T, onSQLite, filepath.Join(w.TempDir(), "app.db"), w.namespace).furnish()
}
