//go:build linux || darwin

package adopt_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	gormpostgres "gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/examples/adopt"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/postgres"
)

// Every connection but the one that creates the databases goes through PgBouncer.
func TestAdoption(t *testing.T) {
	c := startCluster(t)
	for name, test := range map[string]func(*site){
		"the move":              theMove,
		"without the old check": withoutTheOldCheck,
		"without the import":    withoutTheImport,
		"held key":              heldKey,
		"restricted role":       restrictedRole,
		"renaming":              renaming,
		"sqlc":                  withSQLC,
		"GORM":                  withGORM,
		"commands":              commands,
		"default settings":      defaultSettings,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(c.newSite(t))
		})
	}
}

func (s *site) wantCredited(want int64) {
	s.t.Helper()
	if got := s.credited(); got != want {
		s.t.Errorf("%d payments are credited, want %d", got, want)
	}
}

func (s *site) wantText(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// history has the old consumer apply the payments 1 to 20, and the owner prepare the database.
func (s *site) history() (stopOld func()) {
	stopOld = s.runOld()
	s.publish(1, 20, 1)
	testenv.Eventually(s.t, "the old consumer", func() bool { return s.byHand.Load() == 20 })
	s.shell(0, "./prepare.sh")
	return stopOld
}

// collide makes both consumers be in mid-transaction with the same payment, by locking the accounts
// and sending copies until both wait.
func (s *site) collide(app *onceward.App, payment int) {
	const waiting = `SELECT count(DISTINCT application_name) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE NOT granted AND datname = current_database()`
	s.deliver(app, func() {
		lock := must(s.ownerPool.Begin(s.t.Context()))
		defer func() { check(s.t, lock.Rollback(s.t.Context())) }()
		must(lock.Exec(s.t.Context(), "SELECT FROM accounts FOR UPDATE"))
		testenv.Eventually(s.t, "both consumers to wait", func() bool {
			s.publish(payment, payment, 1)
			var consumers int
			check(s.t, s.pool.QueryRow(s.t.Context(), waiting).Scan(&consumers))
			return consumers == 2
		})
	})
}

func theMove(s *site) {
	stopOld := s.history()
	checking := s.newConsumer(s.store, adopt.WithOldCheck(s.store, adopt.Credit(s.store)))
	stopChecking := s.runNew(checking)
	s.collide(checking, 21)
	s.deliver(checking, func() { s.publish(11, 120, 4) })
	s.wantCredited(120)

	stopOld()
	known := s.number("SELECT count(*) FROM onceward.jobs")
	s.wantText(s.shell(0, "./import.sh"), fmt.Sprintf("%d new, %d known, 0 held, 0 invalid", 120-known, known))

	final := s.newConsumer(s.store, adopt.Credit(s.store))
	s.runNew(final)
	s.deliver(final, func() { s.publish(111, 130, 2) }) // a rolling deploy
	stopChecking()
	must(s.ownerPool.Exec(s.t.Context(), "DROP TABLE processed_messages"))
	s.deliver(final, func() { s.publish(1, 140, 1) })
	s.wantCredited(140)
}

// An import alone cannot cover what the old consumer applies after it.
func withoutTheOldCheck(s *site) {
	s.history()
	s.shell(0, `onceward keys import credit --force --database "$APP_URL" --sql 'SELECT message_id FROM processed_messages'`)
	app := s.newConsumer(s.store, adopt.Credit(s.store))
	s.runNew(app)
	s.collide(app, 21)
	s.wantCredited(20 + 2)
}

func withoutTheImport(s *site) {
	s.history()()
	app := s.newConsumer(s.store, adopt.Credit(s.store))
	s.runNew(app)
	s.deliver(app, func() { s.publish(1, 20, 1) })
	s.wantCredited(2 * 20)
}

// An old message that waits as a job would be applied again if the old check went first.
func heldKey(s *site) {
	s.history()()
	ctx, app := s.t.Context(), s.newConsumer(s.store, adopt.WithOldCheck(s.store, adopt.Credit(s.store)))
	check(s.t, app.Pause(ctx, "credit"))
	job := must(app.Submit(ctx, onceward.Submission{Type: "credit", Key: "pay-7", Payload: []byte(`{"account": 4, "amount": 1}`)}))
	s.wantText(s.shell(2, "./import.sh"), job.ID.String(), "19 new, 0 known, 1 held")

	check(s.t, app.Resume(ctx, "credit"))
	s.runNew(app)
	must(app.Wait(ctx, job.ID))
	s.wantText(s.shell(0, "./import.sh"), "0 new, 20 known, 0 held")
	s.wantCredited(20)
}

func restrictedRole(s *site) {
	ctx := s.t.Context()
	_, err := onceward.New(ctx, s.store, onceward.Config{})
	s.wantText(fmt.Sprint(err), "permission denied")
	_, err = onceward.New(ctx, s.store, onceward.Config{NoMigrate: true})
	s.wantText(fmt.Sprint(err), "migrat")

	s.shell(0, `onceward migrate --database "$OWNER_URL"`)
	s.wantText(s.shell(1, `onceward status --database "$APP_URL"`), "permission denied")
	s.shell(0, `psql -f grants.sql "$OWNER_URL" && onceward status --database "$APP_URL"`)

	s.shell(0, "./prepare.sh") // it is safe to repeat
	for _, ddl := range []string{"CREATE TABLE onceward.mine ()", "DROP TABLE onceward.jobs", "TRUNCATE onceward.jobs"} {
		_, err := s.pool.Exec(ctx, ddl)
		s.wantText(fmt.Sprint(err), "SQLSTATE 42501")
	}

	// A failure, an event and a submission from SQL each go to a table that numbers its rows.
	app := s.newConsumer(s.store, func(_ context.Context, job *onceward.Job[adopt.Payment]) error {
		if job.Key != "first" {
			return onceward.Permanent(errors.New("the event came round"))
		}
		job.Publish(s.name, "payment.echoed", job.Payload)
		return nil
	})
	s.runNew(app)
	must(s.pool.Exec(ctx, `SELECT onceward.submit('credit', 'first', '{}')`))
	testenv.Eventually(s.t, "the event's job to fail", func() bool {
		return s.number("SELECT count(*) FROM onceward.failures WHERE error = 'the event came round'") == 1
	})
}

func renaming(s *site) {
	s.history()()
	first := s.newConsumer(s.store, adopt.WithOldCheck(s.store, adopt.Credit(s.store)))
	stop := s.runNew(first)
	s.deliver(first, func() { s.publish(21, 30, 1) })
	s.shell(0, "./import.sh")
	stop()

	newApp := func() *onceward.App {
		return must(onceward.New(s.t.Context(), s.store, onceward.Config{Broker: s.broker, NoMigrate: true}))
	}
	app, handler, source := newApp(), adopt.Credit(s.store), onceward.Source{Queue: s.name}
	onceward.Handle(app, "deposit", handler).Consume(source)
	s.wantText(fmt.Sprint(app.Check()), `Formerly("credit")`, `UnrelatedTo("credit")`)
	if s.t.Failed() || app.Run(s.t.Context()) == nil {
		s.t.Fatal("the renamed type was not refused")
	}

	app = newApp()
	onceward.Handle(app, "deposit", handler, onceward.Formerly("credit")).Consume(source)
	s.runNew(app)
	s.deliver(app, func() { s.publish(1, 35, 1) })
	s.wantCredited(35)
	s.wantText(s.shell(0, `printf 'pay-1\npay-36\n' | onceward keys import deposit --database "$APP_URL" --file -`), "1 new, 1 known")
	s.deliver(app, func() { s.publish(36, 37, 1) })
	s.wantCredited(36)
}

// commitsWithTheJob shows that a handler's writes are made once, and undone if its job then fails.
func (s *site) commitsWithTheJob(store onceward.Store, handler adopt.Handler) {
	s.shell(0, "./prepare.sh")
	app := s.newConsumer(store, func(ctx context.Context, job *onceward.Job[adopt.Payment]) error {
		if err := handler(ctx, job); err != nil || !strings.HasSuffix(job.Key, "7") {
			return err
		}
		return onceward.Permanent(errors.New("failed after writing"))
	})
	s.runNew(app)
	s.deliver(app, func() { s.publish(1, 30, 1) })
	s.deliver(app, func() { s.publish(1, 30, 1) })
	s.wantCredited(27)
}

func withSQLC(s *site) { s.commitsWithTheJob(s.store, adopt.Credit(s.store)) }

func withGORM(s *site) {
	pool := must(sql.Open("pgx", s.appURL))
	s.t.Cleanup(func() { pool.Close() })
	pool.SetMaxOpenConns(5)
	pool.SetMaxIdleConns(5)
	store, orm := postgres.FromDB(pool), must(gorm.Open(gormpostgres.New(gormpostgres.Config{Conn: pool})))
	s.commitsWithTheJob(store, adopt.CreditWithGORM(store, orm))
}

func (s *site) writeConfig() {
	const config = `
		listen = "127.0.0.1:0"
		handlers.credit.sql.run = "UPDATE accounts SET balance = balance + @amount WHERE id = @account"`
	check(s.t, os.WriteFile(filepath.Join(s.dir, "onceward.toml"), []byte(config), 0o600))
}

func commands(s *site) {
	s.writeConfig()
	var racing sync.WaitGroup
	for range 4 {
		racing.Go(func() { s.shell(0, `onceward migrate --database "$OWNER_URL"`) })
	}
	racing.Wait()
	s.shell(0, "./prepare.sh")
	s.shell(0, `onceward doctor --database "$APP_URL"`)
	s.shell(0, `
		export ONCEWARD_DATABASE="$APP_URL"
		onceward serve --no-migrate & serve=$!
		onceward submit credit --key a --data '{"account": 1, "amount": 1}' --wait; submitted=$?
		kill $serve && wait $serve && exit $submitted`)
	s.wantCredited(1)
}

// pgx's default is named prepared statements, which this PgBouncer does not keep.
func defaultSettings(s *site) {
	const remedy = "default_query_exec_mode"
	s.shell(0, "./prepare.sh")
	s.writeConfig()
	s.appURL = strings.TrimSuffix(s.appURL, queryMode)
	// The first client leaves its statements on the one server connection, for the next to meet.
	_, err := onceward.New(s.t.Context(), postgres.FromPool(connect(s.t, s.appURL)), onceward.Config{NoMigrate: true})
	check(s.t, err)
	_, err = onceward.New(s.t.Context(), postgres.FromPool(connect(s.t, s.appURL)), onceward.Config{NoMigrate: true})
	s.wantText(fmt.Sprint(err), remedy)
	for command, code := range map[string]int{"serve --no-migrate": 1, "doctor": 2} {
		s.wantText(s.shell(code, "exec onceward "+command+` --database "$APP_URL"`), remedy)
	}
	s.shell(0, `
		set -e
		export ONCEWARD_DATABASE="$APP_URL"
		onceward keys import credit --sql "SELECT 'pay-1'"
		onceward submit credit --key pay-2 --data '{}'
		onceward status`)
}
