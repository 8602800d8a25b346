package conformance_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/postgres"
)

func (w *world) requireStandby(name string) {
	w.exec("ALTER SYSTEM SET synchronous_standby_names = '" + name + "'")
	w.exec("SELECT pg_reload_conf()")
}

func (w *world) waitsForStandby() bool {
	return w.number("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") > 0
}

// A commit whose wait for the standby is cancelled can be seen, and yet be lost in a failover.
func TestARepeatWaitsForTheSynchronousStandby(t *testing.T) {
	t.Parallel()
	w := worldAt(t, onPool, testenv.OwnPostgres(t).URL(), "app")
	credits := w.open().handle("credit", apply)
	credits.submit("a")
	w.requireStandby("absent")

	// Repeats are answered only until the setting has taken hold.
	stop, answered := w.latch(), make(chan error)
	go func() {
		for {
			_, err := credits.Submit(w.ctx, "a", credit{1})
			select {
			case <-stop.done:
				answered <- err
				return
			default:
			}
		}
	}()
	w.eventually("a repeat to wait", w.waitsForStandby)
	stop.open()
	w.requireStandby("")
	w.must(<-answered)
}

// A dead letter has no key, so a second try that meets the first is no repeat, and has nothing to write.
func TestADeadLetterThatMeetsItsOwnCommitWaitsForTheStandby(t *testing.T) {
	t.Parallel()
	w := worldAt(t, onPool, testenv.OwnPostgres(t).URL(), "app")
	p, _, broker := w.consuming(settings{conns: 8}, apply)
	// An advisory lock tells the transactions that try to store a job from the process's others.
	w.exec(`CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			PERFORM pg_advisory_xact_lock_shared(7); RETURN NULL;
		END $$;
		CREATE TRIGGER mark BEFORE INSERT ON jobs EXECUTE FUNCTION mark()`)
	waiterBeside := func(pid int) int {
		return w.number(`SELECT coalesce(max(pid), 0) FROM pg_stat_activity JOIN pg_locks USING (pid)
			WHERE wait_event = 'SyncRep' AND locktype = 'advisory' AND objid = 7 AND pid <> $1`, pid)
	}
	sent := 0
	allAcked := func() bool { return broker.acked.Load() == int64(sent) }
	send := func() {
		sent++
		broker.deliver(onceward.Message{Body: []byte(`{"amount":1}`)}) // it has no key
	}
	p.start()
	w.eventually("the first heartbeat", func() bool { return w.count("processes") == 1 })
	w.requireStandby("absent")
	defer w.requireStandby("")
	var first int
	w.eventually("a dead letter to wait", func() bool {
		if allAcked() { // until the setting has taken hold
			send()
		}
		first = waiterBeside(0)
		return first != 0
	})

	w.exec("SELECT pg_terminate_backend($1)", first)
	w.eventually("the second try", func() bool { return allAcked() || waiterBeside(first) != 0 })
	w.equal("acknowledged with no standby", allAcked(), false)
	w.requireStandby("")
	broker.awaitAcks(sent)
	w.equal("dead letters", w.number("SELECT count(*) FROM jobs WHERE key = ''"), sent)
}

func TestACancelledWaitForTheStandbyIsNoCommit(t *testing.T) {
	t.Parallel()
	w := worldAt(t, onPool, testenv.OwnPostgres(t).URL(), "app")
	config, err := pgxpool.ParseConfig(w.address)
	w.must(err)
	config.ConnConfig.BuildContextWatcherHandler = func(c *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: c, DeadlineDelay: patience}
	}
	pool, err := pgxpool.NewWithConfig(w.ctx, config)
	w.must(err)
	defer pool.Close()
	conn, err := postgres.FromPool(pool).Driver().Acquire(w.ctx, engine.Write)
	w.must(err)
	defer conn.Release()

	w.exec("CREATE TABLE public.marks (n int)")
	w.requireStandby("absent")
	defer w.requireStandby("")
	ctx, cancel := context.WithCancel(w.ctx)
	ended := make(chan error)
	go func() {
		var err error
		for err == nil && ctx.Err() == nil { // until the setting has taken hold
			_, err = conn.Run(ctx, []engine.Stmt{
				{Op: engine.OpBegin, Mode: &engine.Mode{}}, {Op: engine.OpUser, SQL: "INSERT INTO public.marks VALUES (1)"}, {Op: engine.OpCommit},
			})
		}
		ended <- err
	}()
	w.eventually("a commit to wait", w.waitsForStandby)
	cancel()
	w.wantError(<-ended, context.Canceled)
}
