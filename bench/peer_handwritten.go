package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"
)

var inboxBooks = books{completed: `SELECT count(*) FROM inbox`, refused: `SELECT count(*) FROM refused`}

// handWritten is the usual idempotent consumer: for each message an inbox insert, the effect, a
// commit and an acknowledgement.
func handWritten(guess float64) contender {
	return contender{name: "hand-written", program: handConsume, books: inboxBooks, guess: guess,
		axes: []axis{connections, prefetch(1, 64)}}
}

const (
	createInbox = `CREATE TABLE IF NOT EXISTS inbox (key text PRIMARY KEY);
		CREATE TABLE IF NOT EXISTS refused (key text NOT NULL, body bytea NOT NULL, error text NOT NULL)`
	insertInbox = `INSERT INTO inbox (key) VALUES ($1) ON CONFLICT DO NOTHING`
)

// An inbox commits one message's effect, unless it has seen the key.
type inbox func(key string, body []byte) error

// openInbox makes the handler that the hand-written consumer and Watermill share.
func openInbox(ctx context.Context, c *child) (inbox, error) {
	open := postgresInbox
	if c.SQLite {
		open = sqliteInbox
	}
	commit, err := open(context.WithoutCancel(ctx), c)
	return func(key string, body []byte) error {
		var item credit
		if err := json.Unmarshal(body, &item); err != nil {
			return err
		}
		time.Sleep(c.HandlerTime) // before the transaction, so that it holds no connection
		return commit(key, item)
	}, err
}

func postgresInbox(ctx context.Context, c *child) (func(string, credit) error, error) {
	pool, err := c.openPool(ctx)
	if err != nil {
		return nil, err
	}
	_, err = pool.Exec(ctx, createInbox)
	return func(key string, item credit) error {
		err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if tag, err := tx.Exec(ctx, insertInbox, key); err != nil || tag.RowsAffected() == 0 {
				return err
			}
			return c.apply(item, inPgx(ctx, tx))
		})
		const checkViolation = "23514"
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == checkViolation {
			_, err = pool.Exec(ctx, `INSERT INTO refused VALUES ($1, $2, $3)`, key, item.body(), refusal.Message)
		}
		return err
	}, err
}

func sqliteInbox(ctx context.Context, c *child) (func(string, credit) error, error) {
	db, err := openSQLite(c.Database)
	if err != nil {
		return nil, err
	}
	if err := execAll(ctx, db, `CREATE TABLE inbox (key text PRIMARY KEY) WITHOUT ROWID`); err != nil {
		return nil, err
	}
	prepared, err := prepare(db, c.work, insertInbox)
	return func(key string, item credit) error {
		return inTransaction(db, func(tx *sql.Tx) error {
			result, err := tx.Stmt(prepared[insertInbox]).Exec(key) //nolint:sqlclosecheck // The transaction closes it.
			if err != nil {
				return err
			}
			if inserted, err := result.RowsAffected(); err != nil || inserted == 0 {
				return err
			}
			return c.apply(item, prepared.in(tx))
		})
	}, err
}

func handConsume(ctx context.Context, c *child) error {
	handle, err := openInbox(ctx, c)
	if err != nil {
		return err
	}
	conn, err := amqp.Dial(c.Broker)
	if err != nil {
		return err
	}
	defer conn.Close()
	c.ready()
	return consumeEach(ctx, c, conn, func(d amqp.Delivery) error {
		tenant, _ := d.Headers["tenant"].(string)
		return handle(tenant+d.MessageId, d.Body)
	})
}

// consumeEach has workers handle and acknowledge one message at a time, until ctx ends.
func consumeEach(ctx context.Context, c *child, conn *amqp.Connection, handle func(amqp.Delivery) error) error {
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := channel.Qos(c.Workers*c.Prefetch, 0, false); err != nil {
		return err
	}
	workers, ctx := errgroup.WithContext(ctx)
	deliveries, err := channel.ConsumeWithContext(ctx, c.Queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for range c.Workers {
		workers.Go(func() error {
			for d := range deliveries {
				if err := handle(d); err != nil {
					return err
				}
				if err := d.Ack(false); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return workers.Wait()
}
