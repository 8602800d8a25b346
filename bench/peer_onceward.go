package main

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/postgres"
	"github.com/onceward/onceward/rabbitmq"
	"github.com/onceward/onceward/sqlite"
)

const jobType = "credit"

var oncewardBooks = books{
	completed: `SELECT count(*) FROM onceward.jobs WHERE status = 'completed'`,
	refused:   `SELECT count(*) FROM onceward.jobs WHERE status IN ('retrying', 'failed')`,
	stored:    `SELECT count(*), count(DISTINCT key) FROM onceward.jobs`,
}

// library is Onceward on its default settings.
func library(program func(context.Context, *child) error, guess float64) contender {
	return contender{name: "Onceward", ours: true, program: program, books: oncewardBooks, guess: guess}
}

// application is an App with its one job type.
type application struct {
	*onceward.App
	credits   *onceward.Type[credit]
	orderKeys int64
	join      func(context.Context, func(onceward.Tx) error) error
	// live opens the running job's own transaction.
	live func(context.Context) (executor, error)
}

func openApplication(ctx context.Context, c *child) (a *application, err error) {
	a = &application{orderKeys: int64(c.OrderKeys)}
	open := a.openPostgres
	if c.SQLite {
		open = a.openSQLite
	}
	store, err := open(ctx, c)
	if err != nil {
		return nil, err
	}
	var config onceward.Config
	if c.Broker != "" {
		if config.Broker, err = rabbitmq.New(rabbitmq.Config{URLs: []string{c.Broker}}); err != nil {
			return nil, err
		}
	}
	if a.App, err = onceward.New(ctx, store, config); err != nil {
		return nil, err
	}
	a.credits = onceward.Handle(a.App, jobType, func(ctx context.Context, job *onceward.Job[credit]) error {
		time.Sleep(c.HandlerTime)
		switch {
		case c.NoEffect:
			return nil
		case c.Live:
			exec, err := a.live(ctx)
			if err != nil {
				return err
			}
			return c.apply(job.Payload, exec)
		}
		return c.apply(job.Payload, func(sql string, args ...any) error {
			job.Queue(sql, args...)
			return nil
		})
	})
	return a, nil
}

func (a *application) openPostgres(ctx context.Context, c *child) (onceward.Store, error) {
	pool, err := c.openPool(ctx)
	if err != nil {
		return nil, err
	}
	store := postgres.FromPool(pool)
	a.live = func(ctx context.Context) (executor, error) {
		tx, err := store.Tx(ctx)
		return inPgx(ctx, tx), err
	}
	a.join = func(ctx context.Context, do func(onceward.Tx) error) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return do(store.Join(tx)) })
	}
	return store, nil
}

func (a *application) openSQLite(_ context.Context, c *child) (onceward.Store, error) {
	store, err := sqlite.Open(c.Database)
	a.live = func(ctx context.Context) (executor, error) {
		tx, err := store.Tx(ctx)
		return func(sql string, args ...any) error {
			_, err := tx.ExecContext(ctx, sql, args...)
			return err
		}, err
	}
	return store, err
}

func (a *application) submit(ctx context.Context, credits []credit) error {
	items := make([]onceward.Item[credit], len(credits))
	for i, c := range credits {
		items[i] = onceward.Item[credit]{Key: c.Key, Payload: c}
		if a.orderKeys > 0 {
			items[i].OrderKey = strconv.FormatInt(c.Account%a.orderKeys, 10)
		}
	}
	_, err := a.credits.SubmitAll(ctx, items...)
	return err
}

func oncewardConsume(ctx context.Context, c *child) error {
	a, err := openApplication(ctx, c)
	if err != nil {
		return err
	}
	source := onceward.Source{Queue: c.Queue}
	if c.Tenants > 0 {
		source.Tenant = "header:tenant"
	}
	a.credits.Consume(source)
	c.ready()
	return a.Run(ctx)
}

func oncewardStored(ctx context.Context, c *child) error {
	a, err := openApplication(ctx, c)
	if err != nil {
		return err
	}
	if err := inBatches(ctx, c.backlog(), loadBatch, loaders, a.submit); err != nil {
		return err
	}
	c.ready()
	return a.Run(ctx)
}

func oncewardSubmit(ctx context.Context, c *child) error {
	a, err := openApplication(ctx, c)
	if err != nil {
		return err
	}
	return c.timeSubmissions(ctx, func(ctx context.Context, credits []credit) error {
		if c.Batch > 1 {
			return a.submit(ctx, credits)
		}
		_, err := a.credits.Submit(ctx, credits[0].Key, credits[0])
		return err
	})
}

func oncewardOutbox(ctx context.Context, c *child) error {
	a, err := openApplication(ctx, c)
	if err != nil {
		return err
	}
	err = inBatches(ctx, c.backlog(), loadBatch, loaders, func(ctx context.Context, credits []credit) error {
		events := make([]onceward.Event, len(credits))
		for i, item := range credits {
			events[i] = onceward.Event{RoutingKey: c.Queue, MessageID: item.Key, Body: item.body()}
		}
		return a.join(ctx, func(tx onceward.Tx) error { return a.PublishTx(ctx, tx, events...) })
	})
	if err != nil {
		return err
	}
	c.ready()
	return a.Run(ctx)
}
