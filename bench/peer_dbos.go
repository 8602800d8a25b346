package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5"
)

// dbosQueue runs each job as a queued workflow of one RunAsTransaction step. The data source is
// DBOS's own pool, which lets it record the step in the effect's transaction and nowhere else.
func dbosQueue(guess float64) contender {
	return contender{name: "DBOS", program: dbosWork, guess: guess,
		books: books{completed: `SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'`},
		axes:  []axis{workers(16, 512), poolSize, interval}}
}

func dbosWork(ctx context.Context, c *child) error {
	pool, err := c.openPool(ctx)
	if err != nil {
		return err
	}
	const version = "1"
	runtime, err := dbos.NewContext(context.WithoutCancel(ctx), dbos.Config{
		AppName: "bench", ApplicationVersion: version, SystemDBPool: pool, Logger: slog.Default(),
	})
	if err != nil {
		return err
	}
	source, err := dbos.NewDataSource(runtime, pool)
	if err != nil {
		return err
	}
	dbos.RegisterWorkflow(runtime, func(workflow dbos.Context, item credit) (bool, error) {
		return dbos.RunAsTransaction(workflow, source, func(ctx context.Context, tx dbos.Tx) (bool, error) {
			return true, c.apply(item, func(sql string, args ...any) error {
				_, err := tx.Exec(ctx, sql, args...)
				return err
			})
		}, dbos.WithStepName(jobType))
	}, dbos.WithWorkflowName(jobType))
	_, err = dbos.RegisterQueue(runtime, jobType, dbos.WithWorkerConcurrency(c.Workers),
		dbos.WithQueueBasePollingInterval(time.Duration(c.IntervalMS)*time.Millisecond))
	if err != nil {
		return err
	}
	err = inBatches(ctx, c.backlog(), loadBatch, loaders, func(ctx context.Context, credits []credit) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			for _, item := range credits {
				_, err := dbos.Enqueue[bool](runtime, jobType, jobType, item, dbos.WithEnqueueWorkflowID(item.Key),
					dbos.WithEnqueueApplicationVersion(version), dbos.WithEnqueueTransaction(tx))
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	c.ready()
	if err := dbos.Launch(runtime); err != nil {
		return err
	}
	<-ctx.Done()
	return dbos.Shutdown(runtime, 10*time.Second)
}
