package adopt

import (
	"context"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/examples/adopt/db"
	"github.com/onceward/onceward/postgres"
)

// Handler applies a payment.
type Handler = func(context.Context, *onceward.Job[Payment]) error

// NewConsumer returns the new consumer of the old one's queue, ready to Run.
func NewConsumer(ctx context.Context, store onceward.Store, broker onceward.Broker, exchange, queue string, handler Handler) (*onceward.App, error) {
	app, err := onceward.New(ctx, store, onceward.Config{Broker: broker, NoMigrate: true})
	if err != nil {
		return nil, err
	}
	onceward.Handle(app, "credit", handler).Consume(onceward.Source{
		Queue:    queue,
		Key:      []string{"message_id"}, // what the old consumer stored
		Bindings: []onceward.Binding{{Exchange: exchange, RoutingKey: "payment.*"}},
	})
	return app, nil
}

// Credit is the handler that stays: sqlc's queries on the job's own transaction.
func Credit(store *postgres.PoolStore) Handler {
	return func(ctx context.Context, job *onceward.Job[Payment]) error {
		tx, err := store.Tx(ctx)
		if err != nil {
			return err
		}
		_, err = db.New(tx).Credit(ctx, db.CreditParams{Account: job.Payload.Account, Amount: job.Payload.Amount})
		return err
	}
}

// WithOldCheck keeps the old consumer's check in front of a handler, until the old keys are imported.
// The table's primary key makes the two consumers take turns, and only the first applies a message.
func WithOldCheck(store *postgres.PoolStore, next Handler) Handler {
	return func(ctx context.Context, job *onceward.Job[Payment]) error {
		tx, err := store.Tx(ctx)
		if err != nil {
			return err
		}
		if marked, err := db.New(tx).MarkProcessed(ctx, job.Key); marked == 0 {
			return err // nil if the old consumer has applied it
		}
		return next(ctx, job)
	}
}
