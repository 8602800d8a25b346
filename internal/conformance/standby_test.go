package conformance_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"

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
