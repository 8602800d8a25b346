package main

import (
	"context"
	"database/sql"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
)

func riverWith(program func(context.Context, *child) error, guess float64, axes ...axis) contender {
	return contender{name: "River", program: program, guess: guess, axes: axes, books: books{
		completed: `SELECT count(*) FROM river_job WHERE state = 'completed'`,
		stored:    `SELECT count(*), count(DISTINCT args->>'key') FROM river_job`,
	}}
}

// Kind makes a credit the arguments of a River job.
func (credit) Kind() string { return jobType }

func riverPostgres(ctx context.Context, c *child) error {
	pool, err := c.openPool(ctx)
	if err != nil {
		return err
	}
	return riverWork(ctx, c, riverpgxv5.New(pool), func(ctx context.Context, job *river.Job[credit]) error {
		if c.NoEffect {
			return nil // River completes these in batches
		}
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if err := c.apply(job.Args, inPgx(ctx, tx)); err != nil {
				return err
			}
			_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
			return err
		})
	})
}

func riverSQLite(ctx context.Context, c *child) error {
	db, err := openSQLite(c.Database)
	if err != nil {
		return err
	}
	prepared, err := prepare(db, c.work)
	if err != nil {
		return err
	}
	return riverWork(ctx, c, riversqlite.New(db), func(ctx context.Context, job *river.Job[credit]) error {
		return inTransaction(db, func(tx *sql.Tx) error {
			if err := c.apply(job.Args, prepared.in(tx)); err != nil {
				return err
			}
			_, err := river.JobCompleteTx[*riversqlite.Driver](ctx, tx, job)
			return err
		})
	})
}

func openRiver[Tx any](ctx context.Context, driver riverdriver.Driver[Tx], config *river.Config) (*river.Client[Tx], error) {
	config.Logger = slog.Default()
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	return river.NewClient(driver, config)
}

func riverParams(credits []credit, opts *river.InsertOpts) []river.InsertManyParams {
	params := make([]river.InsertManyParams, len(credits))
	for i, c := range credits {
		params[i] = river.InsertManyParams{Args: c, InsertOpts: opts}
	}
	return params
}

func riverWork[Tx any](ctx context.Context, c *child, driver riverdriver.Driver[Tx], handle func(context.Context, *river.Job[credit]) error) error {
	handlers := river.NewWorkers()
	river.AddWorker(handlers, river.WorkFunc(handle))
	cooldown := time.Duration(c.IntervalMS) * time.Millisecond
	client, err := openRiver(ctx, driver, &river.Config{
		Workers: handlers, FetchCooldown: cooldown, FetchPollInterval: cooldown,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: c.Workers}},
	})
	if err != nil {
		return err
	}
	// These jobs are not unique, which spares River an index entry at each change of state.
	err = inBatches(ctx, c.backlog(), loadBatch, loaders, func(ctx context.Context, credits []credit) error {
		_, err := client.InsertManyFast(ctx, riverParams(credits, nil))
		return err
	})
	if err != nil {
		return err
	}
	if c.NoEffect {
		completions, _ := client.SubscribeConfig(&river.SubscribeConfig{ChanSize: c.Count, Kinds: []river.EventKind{river.EventKindJobCompleted}})
		go c.timeCompletions(completions)
	}
	c.ready()
	if err := client.Start(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	<-ctx.Done()
	return client.Stop(context.WithoutCancel(ctx))
}

// timeCompletions goes by River's events, which follow the commit. Its finalized_at comes before.
func (c *child) timeCompletions(completions <-chan *river.Event) {
	stamps := make([]float64, 0, c.Count)
	for range completions {
		if stamps = append(stamps, seconds(time.Now())); len(stamps) == c.Count {
			c.report(curveOf(stamps).sample(c.Count))
		}
	}
}

func riverSubmit(ctx context.Context, c *child) error {
	pool, err := c.openPool(ctx)
	if err != nil {
		return err
	}
	client, err := openRiver(ctx, riverpgxv5.New(pool), &river.Config{})
	if err != nil {
		return err
	}
	unique := &river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}
	return c.timeSubmissions(ctx, func(ctx context.Context, credits []credit) (err error) {
		if c.Batch > 1 {
			// InsertManyFast would fail a whole batch for one repeated key.
			_, err = client.InsertMany(ctx, riverParams(credits, unique))
		} else {
			_, err = client.Insert(ctx, credits[0], unique)
		}
		return err
	})
}
