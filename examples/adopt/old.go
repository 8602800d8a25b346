// Package adopt is a service that moves from a hand-written RabbitMQ consumer to Onceward. It uses
// sqlc behind PgBouncer, as a role without DDL rights. docs/adopting.md goes through the steps.
package adopt

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/examples/adopt/db"
)

//go:generate sqlc generate

// Payment is the body of a message.
type Payment struct {
	Account int64 `json:"account"`
	Amount  int64 `json:"amount"`
}

// ConsumeByHand is the old consumer. It returns when deliveries ends, or at the first failure.
func ConsumeByHand(ctx context.Context, pool *pgxpool.Pool, deliveries <-chan amqp.Delivery) error {
	for delivery := range deliveries {
		var payment Payment
		if err := json.Unmarshal(delivery.Body, &payment); err != nil {
			return err
		}
		err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if marked, err := db.New(tx).MarkProcessed(ctx, delivery.MessageId); marked == 0 {
				return err
			}
			_, err := db.New(tx).Credit(ctx, db.CreditParams{Account: payment.Account, Amount: payment.Amount})
			return err
		})
		if err != nil {
			return err
		}
		if err := delivery.Ack(false); err != nil {
			return err
		}
	}
	return nil
}
