package e2e_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/postgres"
	"github.com/onceward/onceward/rabbitmq"
	"github.com/onceward/onceward/sqlite"
)

// jobTypes lists every type that a test handles, so that its notification queue is deleted.
var jobTypes = []string{"credit", "refund", "audit", "notify"}

// site is one installation: a database with a ledger in it, and a broker.
type site struct {
	t  *testing.T
	db *sql.DB
	// mq is the test's own connection. It is nil if the site has no broker.
	mq *peer
	// database and broker are what the site's processes are told to connect to.
	database, broker, namespace string
	log                         *transcript
}

// onBoth runs a test on each database, with the shared broker.
func onBoth(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	broker := testenv.AMQP(t)
	for name, database := range map[string]func(testing.TB) string{"postgres": testenv.Postgres, "sqlite": sqliteFile} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, database(t), broker))
		})
	}
}

func sqliteFile(t testing.TB) string { return filepath.Join(t.TempDir(), "ledger.db") }

func isPostgres(database string) bool { return strings.HasPrefix(database, "postgres://") }

func newSite(t *testing.T, database, broker string) *site {
	t.Helper()
	s := &site{t: t, database: database, broker: broker, namespace: "onceward", log: newTranscript(t)}
	if isPostgres(database) {
		db, err := sql.Open("pgx", database)
		must(t, err)
		s.db = db
		t.Cleanup(func() { _ = db.Close() })
	} else {
		s.db = s.store().(*sqlite.Store).DB()
	}
	s.createLedger()
	if broker != "" {
		s.mq = newPeer(t, broker)
		t.Cleanup(s.deleteNoticeQueues)
	}
	return s
}

// inNamespace returns another installation on the same database, ledger and broker.
func (s *site) inNamespace(name string) *site {
	other := *s
	other.namespace = name
	s.t.Cleanup(other.deleteNoticeQueues)
	return &other
}

// creditNotices is the queue that carries the notifications of credit jobs.
func (s *site) creditNotices() string {
	s.t.Helper()
	return "onceward." + s.texts(`SELECT installation FROM {ns}meta`)[0] + ".credit"
}

func (s *site) deleteNoticeQueues() {
	var installation string
	if s.db.QueryRow(s.expand(`SELECT installation FROM {ns}meta`)).Scan(&installation) == nil {
		for _, jobType := range jobTypes {
			s.mq.deleteQueue("onceward." + installation + "." + jobType)
		}
	}
}

func openStore(database, namespace string) (store onceward.Store, closeStore func(), err error) {
	if isPostgres(database) {
		pool, err := pgxpool.New(context.Background(), database)
		if err != nil {
			return nil, nil, err
		}
		return postgres.FromPool(pool, postgres.Namespace(namespace)), pool.Close, nil
	}
	file, err := sqlite.Open(database, sqlite.Namespace(namespace))
	return file, func() { _ = file.Close() }, err
}

func (s *site) store() onceward.Store {
	s.t.Helper()
	store, closeStore, err := openStore(s.database, s.namespace)
	must(s.t, err)
	s.t.Cleanup(closeStore)
	return store
}

// app returns an App in the test's process, with connections of its own.
func (s *site) app() *onceward.App { return s.appWith(s.store(), nil) }

func (s *site) appWith(store onceward.Store, probe func(engine.Point, []engine.Sighting)) *onceward.App {
	s.t.Helper()
	cfg := onceward.Config{Logger: slog.New(slog.NewTextHandler(s.log, nil))}
	if s.broker != "" {
		broker, err := rabbitmq.New(rabbitmq.Config{URLs: []string{s.broker}, Logger: cfg.Logger})
		must(s.t, err)
		s.t.Cleanup(func() { _ = broker.Close() })
		cfg.Broker = broker
	}
	app, err := onceward.New(engine.WithRig(s.t.Context(), engine.Rig{Probe: probe}), store, cfg)
	must(s.t, err)
	return app
}

// run runs an App until stop is called or the test ends.
func (s *site) run(app *onceward.App, roles ...onceward.Role) (stop func()) {
	s.t.Helper()
	must(s.t, app.Check())
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := app.Run(ctx, roles...); err != nil {
			s.t.Errorf("Run: %v", err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	s.t.Cleanup(stop)
	return stop
}

// begin opens a transaction of the application's own.
func (s *site) begin() *sql.Tx {
	s.t.Helper()
	tx, err := s.db.Begin()
	must(s.t, err)
	s.t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

func (s *site) join(tx *sql.Tx) onceward.Tx {
	if isPostgres(s.database) {
		return postgres.FromDB(s.db, postgres.Namespace(s.namespace)).Join(tx)
	}
	return s.store().(*sqlite.Store).Join(tx)
}

// call runs submit or publish from SQL, with the arguments that columns names in the functions' order.
func (s *site) call(tx *sql.Tx, function, columns string, args ...any) {
	s.t.Helper()
	marks := make([]string, len(args))
	for i := range marks {
		marks[i] = fmt.Sprint("$", i+1)
	}
	statement := fmt.Sprintf("INSERT INTO {ns}%s (%s) VALUES (%s)", function, columns, strings.Join(marks, ", "))
	if isPostgres(s.database) {
		statement = fmt.Sprintf("SELECT {ns}%s(%s)", function, strings.Join(marks, ", "))
	}
	_, err := tx.Exec(s.expand(statement), args...)
	must(s.t, err)
}

// expand replaces {ns} with what comes before the names of Onceward's tables.
func (s *site) expand(query string) string {
	if isPostgres(s.database) {
		return strings.ReplaceAll(query, "{ns}", s.namespace+".")
	}
	return strings.ReplaceAll(query, "{ns}", s.namespace+"_")
}

func (s *site) exec(statement string) {
	s.t.Helper()
	_, err := s.db.Exec(s.expand(statement))
	must(s.t, err)
}

// count counts the rows of a table, which may be followed by a WHERE clause.
func (s *site) count(from string) (n int) {
	s.t.Helper()
	must(s.t, s.db.QueryRow(s.expand("SELECT count(*) FROM "+from)).Scan(&n))
	return n
}

func (s *site) wantCount(from string, want int) {
	s.t.Helper()
	equal(s.t, "rows of "+from, s.count(from), want)
}

// await waits for at least so many rows, and returns how many it saw.
func (s *site) await(from string, atLeast int) (seen int) {
	s.t.Helper()
	defer func() {
		if seen < atLeast {
			s.t.Logf("saw %d rows of %s; jobs: %q", seen, from, s.texts(`SELECT status || ' ' || count(*) FROM {ns}jobs GROUP BY status`))
		}
	}()
	testenv.Eventually(s.t, fmt.Sprint(atLeast, " rows of ", from), func() bool {
		seen = s.count(from)
		return seen >= atLeast
	})
	return seen
}

func (s *site) awaitNone(from string) {
	s.t.Helper()
	testenv.Eventually(s.t, "no rows of "+from, func() bool { return s.count(from) == 0 })
}

// texts returns a query's only column, sorted.
func (s *site) texts(query string) (texts []string) {
	s.t.Helper()
	rows, err := s.db.Query(s.expand(query))
	must(s.t, err)
	defer rows.Close()
	for rows.Next() {
		var text string
		must(s.t, rows.Scan(&text))
		texts = append(texts, text)
	}
	must(s.t, rows.Err())
	slices.Sort(texts)
	return texts
}

func (s *site) wantTexts(query string, want ...string) {
	s.t.Helper()
	if got := s.texts(query); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.t.Errorf("%s:\n got %q\nwant %q", query, got, want)
	}
}

func (s *site) get(app *onceward.App, id onceward.ID) *onceward.Record {
	s.t.Helper()
	record, err := app.Get(s.t.Context(), id)
	must(s.t, err)
	return record
}
