package worker

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/postgres"
	"github.com/onceward/onceward/sqlite"
)

// live is the handler of a Live worker.
type live struct {
	*worker
	// used holds the backends on which a handler has written since they last left the pool.
	used sync.Map
}

// tune keeps the pool small on any machine, so that runs wait for each other's connections.
func (l *live) tune(config *pgxpool.Config) {
	config.MaxConns = 4
	config.PrepareConn = func(_ context.Context, conn *pgx.Conn) (bool, error) {
		l.used.Delete(conn.PgConn().PID())
		return true, nil
	}
}

func (l *live) handle(ctx context.Context, job *onceward.Job[Credit]) error {
	if l.Database.IsPostgres() {
		return l.writePostgres(ctx, job.Payload)
	}
	tx, err := l.db.Store.(*sqlite.Store).Tx(ctx)
	if err != nil {
		return err
	}
	l.report(Report{Point: Opened})
	_, err = tx.ExecContext(ctx, l.insertEffect(), job.Payload.Op, job.Payload.Amount)
	return err
}

func (l *live) writePostgres(ctx context.Context, c Credit) error {
	tx, err := l.db.Store.(*postgres.PoolStore).Tx(ctx)
	if err != nil {
		return err
	}
	l.report(Report{Point: Opened})
	var backend uint32
	if err := tx.QueryRow(ctx, l.insertEffect()+" RETURNING pg_backend_pid()", c.Op, c.Amount).Scan(&backend); err != nil {
		return err
	}
	if _, again := l.used.LoadOrStore(backend, true); again {
		l.report(Report{Point: Chained})
	}
	return nil
}
