package onceward_test

import (
	"context"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/access"
	"github.com/onceward/onceward/httpapi"
	"github.com/onceward/onceward/postgres"
	"github.com/onceward/onceward/rabbitmq"
)

// A whole service, which takes payments from RabbitMQ into PostgreSQL until it is told to stop.
func ExampleType_Consume() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	check(err)
	defer pool.Close()
	broker, err := rabbitmq.New(rabbitmq.Config{URLs: []string{os.Getenv("AMQP_URL")}})
	check(err)
	defer broker.Close()
	app, err := onceward.New(ctx, postgres.FromPool(pool), onceward.Config{Broker: broker})
	check(err)

	credits := onceward.Handle(app, "credit", func(_ context.Context, job *onceward.Job[Credit]) error {
		job.QueueOne(`UPDATE accounts SET balance = balance + $1 WHERE id = $2`, job.Payload.Amount, job.Payload.Account)
		job.Publish("events", "account.credited", job.Payload)
		return nil
	})
	credits.Consume(onceward.Source{Queue: "payments"}) // any producer's messages, keyed by message_id
	check(app.Run(ctx))
}

// The HTTP API, under a prefix in a server of your own.
func Example_httpAPI() {
	app, _, remove := openLedger()
	defer remove()
	onceward.Declare[Credit](app, "credit")

	guard, err := access.New([]access.Token{{Secret: access.Secret(os.Getenv("OPS_TOKEN")), Role: access.Operate}}, nil)
	check(err)
	api, mux := httpapi.New(app, httpapi.Config{Guard: guard}), http.NewServeMux()
	mux.Handle("/jobs/", http.StripPrefix("/jobs", api))
	server := &http.Server{Addr: "127.0.0.1:8080", Handler: mux, ReadTimeout: 30 * time.Second}
	server.RegisterOnShutdown(api.Drain)
	check(server.ListenAndServe())
}
