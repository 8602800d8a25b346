// A user's service, in a module of its own, which does what deploy/onceward.toml does.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/postgres"
	"github.com/onceward/onceward/rabbitmq"
)

type Credit struct {
	Account int64 `json:"account"`
	Amount  int64 `json:"amount"`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	pool, err := pgxpool.New(ctx, os.Getenv("ONCEWARD_DATABASE"))
	check(err)
	defer pool.Close()
	broker, err := rabbitmq.New(rabbitmq.Config{URLs: []string{os.Getenv("ONCEWARD_BROKER")}})
	check(err)
	defer broker.Close()
	app, err := onceward.New(ctx, postgres.FromPool(pool), onceward.Config{
		Broker: broker,
		Setup:  []string{`CREATE TABLE IF NOT EXISTS ledger (op text, account bigint, amount bigint)`},
	})
	check(err)

	onceward.Handle(app, "credit", func(_ context.Context, job *onceward.Job[Credit]) error {
		job.QueueOne(`INSERT INTO ledger VALUES ($1, $2, $3)`, job.Key, job.Payload.Account, job.Payload.Amount)
		return nil
	}).Consume(onceward.Source{Queue: os.Getenv("QUEUE")})
	log.Print("ready")
	check(app.Run(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
