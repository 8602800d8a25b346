package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"
)

// handChain is an HTTP endpoint, an outbox dispatcher and a worker, with a transaction for each step.
func handChain(guess float64) contender {
	return contender{name: "hand-written", program: runChain, guess: guess,
		books: books{completed: `SELECT count(*) FROM jobs WHERE completed`},
		axes:  []axis{workers(4, 128), poolSize, prefetch(1, 64), batch(16, 4096)}}
}

const createChain = `
	CREATE TABLE jobs (key text PRIMARY KEY, fingerprint bytea NOT NULL, payload bytea NOT NULL, completed boolean NOT NULL DEFAULT false);
	CREATE TABLE outbox (seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, key text NOT NULL)`

type chain struct {
	*child
	pool *pgxpool.Pool
	// submitted wakes the dispatcher, which therefore never waits out a polling interval.
	submitted chan struct{}
}

func runChain(ctx context.Context, c *child) error {
	pool, err := c.openPool(ctx)
	if err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, createChain); err != nil {
		return err
	}
	var in, out *amqp.Connection
	for _, conn := range []**amqp.Connection{&in, &out} {
		if *conn, err = amqp.Dial(c.Broker); err != nil {
			return err
		}
		defer (*conn).Close()
	}
	h := &chain{c, pool, make(chan struct{}, 1)}
	server := &http.Server{Addr: c.Listen, Handler: h}
	c.ready()

	steps, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { server.Close() })
	steps.Go(func() error { return h.dispatch(ctx, out) })
	steps.Go(func() error { return consumeEach(ctx, c, in, h.complete) })
	steps.Go(func() error {
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return steps.Wait()
}

// ServeHTTP stores a job and its outbox row with one statement.
func (h *chain) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet { // the readiness probe
		return
	}
	var request struct{ Payload json.RawMessage }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	key, fingerprint := r.Header.Get("Idempotency-Key"), sha256.Sum256(request.Payload)
	tag, err := h.pool.Exec(r.Context(), `
		WITH job AS (INSERT INTO jobs (key, fingerprint, payload) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING key)
		INSERT INTO outbox (key) SELECT key FROM job`, key, fingerprint[:], []byte(request.Payload))
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	select {
	case h.submitted <- struct{}{}:
	default:
	}
	if tag.RowsAffected() == 1 {
		w.WriteHeader(http.StatusAccepted)
	}
	_ = json.NewEncoder(w).Encode(map[string]string{"key": key}) // the caller reports a broken reply
}

func (h *chain) dispatch(ctx context.Context, conn *amqp.Connection) error {
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := channel.Confirm(false); err != nil {
		return err
	}
	for {
		if sent, err := h.send(context.WithoutCancel(ctx), channel); err != nil {
			return err
		} else if sent == h.Batch {
			continue
		}
		select {
		case <-h.submitted:
		case <-ctx.Done():
			return nil
		}
	}
}

// send publishes a batch of the outbox, and commits its removal once all of it is confirmed.
func (h *chain) send(ctx context.Context, channel *amqp.Channel) (sent int, err error) {
	err = pgx.BeginFunc(ctx, h.pool, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `DELETE FROM outbox WHERE seq = ANY (ARRAY(
			SELECT seq FROM outbox ORDER BY seq LIMIT $1 FOR UPDATE SKIP LOCKED)) RETURNING key`, h.Batch)
		confirmations, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*amqp.DeferredConfirmation, error) {
			message := amqp.Publishing{DeliveryMode: amqp.Persistent}
			if err := row.Scan(&message.MessageId); err != nil {
				return nil, err
			}
			return channel.PublishWithDeferredConfirm("", h.Queue, true, false, message)
		})
		if sent = len(confirmations); err != nil {
			return err
		}
		return awaitConfirms(ctx, confirmations)
	})
	return sent, err
}

func (h *chain) complete(d amqp.Delivery) error {
	ctx := context.Background()
	return pgx.BeginFunc(ctx, h.pool, func(tx pgx.Tx) error {
		var payload []byte
		err := tx.QueryRow(ctx, `UPDATE jobs SET completed = true WHERE key = $1 AND NOT completed RETURNING payload`,
			d.MessageId).Scan(&payload)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		} else if err != nil {
			return err
		}
		var item credit
		if err := json.Unmarshal(payload, &item); err != nil {
			return err
		}
		return h.apply(item, inPgx(ctx, tx))
	})
}
