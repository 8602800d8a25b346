package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	_ "github.com/jackc/pgx/v5/stdlib"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/servers"
	"github.com/onceward/onceward/internal/testenv"
)

// postgresConfig suits the server to a small production machine, and keeps checkpoints out of runs.
var postgresConfig = []string{"shared_buffers = 1GB", "max_wal_size = 16GB", "checkpoint_timeout = 30min"}

// bench holds what all runs share.
type bench struct {
	options
	cleanup
	postgresURL, brokerURL string
	admin                  *sql.DB
	broker                 *amqp.Connection
	dir                    string
	tuned                  tuned
	// binary is the path of the onceward command, once it is built.
	binary string
	// loaded is the URL of the database that holds many keys, once it is filled.
	loaded string
}

// cleanup undoes things in reverse order.
type cleanup struct{ steps []func() error }

func (c *cleanup) later(step func() error) { c.steps = append(c.steps, step) }

func (c *cleanup) close() {
	for _, step := range slices.Backward(c.steps) {
		if err := step(); err != nil {
			fmt.Fprintln(os.Stderr, "bench: cleaning up:", err)
		}
	}
}

func (b *bench) open(ctx context.Context) (err error) {
	if b.tuned, err = loadTuned(); err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("", "onceward-bench-"); err != nil {
		return err
	}
	b.later(func() error { return os.RemoveAll(b.dir) })
	if b.existing {
		b.postgresURL, b.brokerURL = os.Getenv(testenv.PostgresVariable), os.Getenv(testenv.AMQPVariable)
		if b.postgresURL == "" || b.brokerURL == "" {
			return fmt.Errorf("-existing needs %s and %s", testenv.PostgresVariable, testenv.AMQPVariable)
		}
	} else if err := b.startServers(ctx); err != nil {
		return err
	}
	if b.admin, err = sql.Open("pgx", b.postgresURL); err != nil {
		return err
	}
	b.later(b.admin.Close)
	if b.broker, err = amqp.Dial(b.brokerURL); err != nil {
		return err
	}
	b.later(b.broker.Close)
	return nil
}

func (b *bench) startServers(ctx context.Context) error {
	if err := servers.Install(ctx); err != nil {
		return err
	}
	var (
		broker    *servers.RabbitMQ
		brokerErr error
		starting  sync.WaitGroup
	)
	starting.Go(func() { broker, brokerErr = servers.StartRabbitMQ(ctx, servers.RabbitMQOptions{}) })
	database, err := servers.StartPostgres(ctx, servers.PostgresOptions{Config: postgresConfig})
	starting.Wait()
	if err == nil {
		b.postgresURL = database.URL()
		b.later(database.Close)
	}
	if brokerErr == nil {
		b.brokerURL = broker.URL()
		b.later(broker.Close)
	}
	return errors.Join(err, brokerErr)
}

func freshName() string { return "bench_" + strings.ToLower(rand.Text()[:12]) }

// newDatabase returns the URL of an empty database that lasts until owner closes.
func (b *bench) newDatabase(ctx context.Context, owner *cleanup) (string, error) {
	u, err := url.Parse(b.postgresURL)
	if err != nil {
		return "", fmt.Errorf("%s is not a URL", testenv.PostgresVariable)
	}
	name := freshName()
	if _, err := b.admin.ExecContext(ctx, "CREATE DATABASE "+name); err != nil {
		return "", err
	}
	owner.later(func() error {
		_, err := b.admin.Exec("DROP DATABASE " + name + " WITH (FORCE)")
		return err
	})
	u.Path = name
	return u.String(), nil
}
