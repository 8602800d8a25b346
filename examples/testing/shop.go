// Package shop takes orders from a queue and charges for them. Its tests show oncewardtest.
package shop

import (
	"context"
	_ "embed"
	"errors"
	"time"

	"github.com/onceward/onceward"
)

// Schema makes the shop's tables, on SQLite or PostgreSQL.
//
//go:embed schema.sql
var Schema string

// Order is a message from the "orders" queue.
type Order struct {
	ID    string `json:"id"`
	Item  string `json:"item"`
	Cents int64  `json:"cents"`
}

// Gateway is a payment provider. It charges once for each key.
type Gateway interface {
	Charge(ctx context.Context, key string, cents int64) (charge string, err error)
}

// ErrDeclined is a Gateway's final answer.
var ErrDeclined = errors.New("the card was declined")

// Shop is the handlers with what they depend on.
type Shop struct{ Gateway Gateway }

// Register defines the job types. The program calls it before app.Run, and tests give it to a Harness.
func (s Shop) Register(app *onceward.App) {
	charge := onceward.Handle(app, "charge", s.charge, onceward.Backoff(time.Minute))

	onceward.Handle(app, "order", func(_ context.Context, job *onceward.Job[Order]) error {
		job.QueueOne(`UPDATE stock SET units = units - 1 WHERE item = $1 AND units > 0`, job.Payload.Item)
		job.Publish("shop", "order.accepted", job.Payload)
		charge.Queue(job, onceward.Item[Order]{Key: job.Key, Payload: job.Payload})
		return nil
	}).Consume(onceward.Source{Queue: "orders", Key: []string{"/id"}})
}

func (s Shop) charge(ctx context.Context, job *onceward.Job[Order]) error {
	charge, err := s.Gateway.Charge(ctx, job.ID.String(), job.Payload.Cents)
	if errors.Is(err, ErrDeclined) {
		return onceward.Permanent(err)
	}
	if err != nil {
		return err
	}
	job.Queue(`INSERT INTO payments VALUES ($1, $2)`, job.Payload.ID, charge)
	job.SetResult(charge)
	return nil
}
