// Package testenv gives tests real PostgreSQL, PgBouncer and RabbitMQ servers. A test that asks for
// one is skipped unless it runs under `make test` or internal/cmd/withservers.
package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/servers"
)

// The environment variables that withservers sets.
const (
	PostgresVariable = "ONCEWARD_TEST_POSTGRES" // URL of the shared server, as a user who may create databases
	AMQPVariable     = "ONCEWARD_TEST_AMQP"     // URL of the shared broker
	RequireVariable  = "ONCEWARD_TEST_REQUIRE"  // if set, a missing server fails the test
)

const patience = 90 * time.Second

// Postgres returns the URL of a new, empty database on the shared server. It is dropped when the
// test ends, even if connections remain.
func Postgres(t testing.TB) string {
	t.Helper()
	server := need(t, PostgresVariable)
	database, err := url.Parse(server)
	if err != nil || database.Scheme == "" {
		t.Fatalf("%s is not a URL", PostgresVariable)
	}
	name := Name(t)
	execute(t, server, "CREATE DATABASE "+name)
	t.Cleanup(func() { execute(t, server, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)") })
	database.Path = "/" + name
	return database.String()
}

func execute(t testing.TB, server, statement string) {
	t.Helper()
	// Not t.Context, which has ended by the time of cleanup.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, server)
	if err != nil {
		t.Fatalf("connect to %s: %v", PostgresVariable, err)
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, statement); err != nil {
		t.Fatalf("%s: %v", statement, err)
	}
}

// AMQP returns the URL of the shared broker. Other tests use it too: name queues with Name.
func AMQP(t testing.TB) string {
	t.Helper()
	return need(t, AMQPVariable)
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Name returns a new name for a queue, exchange or schema: at most 40 lower-case letters, digits
// and underscores, which begin with a letter and show the test's name.
func Name(t testing.TB) string {
	test := notInName.ReplaceAllString(strings.ToLower(t.Name()), "_")
	return "t_" + test[:min(len(test), 25)] + "_" + strings.ToLower(rand.Text()[:12])
}

// OwnPostgres starts a server that the test may kill. It is closed when the test ends.
func OwnPostgres(t testing.TB) *servers.Postgres {
	t.Helper()
	return OwnPostgresWith(t, servers.PostgresOptions{})
}

// OwnPostgresWith is OwnPostgres with options.
func OwnPostgresWith(t testing.TB, options servers.PostgresOptions) *servers.Postgres {
	t.Helper()
	return own(t, PostgresVariable, servers.StartPostgres, options)
}

// OwnRabbitMQ starts a broker that the test may kill, which takes some seconds. It is closed when
// the test ends.
func OwnRabbitMQ(t testing.TB) *servers.RabbitMQ {
	t.Helper()
	return OwnRabbitMQWith(t, servers.RabbitMQOptions{})
}

// OwnRabbitMQWith is OwnRabbitMQ with options.
func OwnRabbitMQWith(t testing.TB, options servers.RabbitMQOptions) *servers.RabbitMQ {
	t.Helper()
	return own(t, AMQPVariable, servers.StartRabbitMQ, options)
}

// PgBouncer starts a pooler in front of a server, for these roles. It is closed when the test ends.
func PgBouncer(t testing.TB, server *servers.Postgres, roles ...*url.Userinfo) *servers.PgBouncer {
	t.Helper()
	return own(t, PostgresVariable, server.StartPgBouncer, roles)
}

func own[O any, S io.Closer](t testing.TB, variable string, start func(context.Context, O) (S, error), options O) S {
	t.Helper()
	need(t, variable)
	server, err := start(t.Context(), options)
	if errors.Is(err, servers.ErrNotInstalled) {
		skip(t, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	return server
}

// Eventually waits until cond holds, and fails the test after 90 seconds. what completes "timed out
// waiting for".
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

func need(t testing.TB, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		skip(t, variable+" is not set")
	}
	return value
}

func skip(t testing.TB, reason string) {
	t.Helper()
	const advice = "run `make test`, or `go run ./internal/cmd/withservers go test PACKAGE`"
	if os.Getenv(RequireVariable) != "" {
		t.Fatalf("%s is set, but %s: %s", RequireVariable, reason, advice)
	}
	announceSkips()
	t.Skipf("needs a server, and %s: %s", reason, advice)
}

// announceSkips writes to the terminal, because without -v go test discards all that a passing
// package prints.
var announceSkips = sync.OnceFunc(func() {
	if testing.Verbose() {
		return
	}
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer terminal.Close()
		fmt.Fprintf(terminal, "%s: skipping the tests that need PostgreSQL or RabbitMQ; -v lists them, `make test` runs them\n", filepath.Base(os.Args[0]))
	}
})
