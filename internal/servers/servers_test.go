package servers_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/servers"
	"github.com/onceward/onceward/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	check(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func wantQuery(t *testing.T, url, query, want string) {
	t.Helper()
	var got string
	check(t, connect(t, url).QueryRow(t.Context(), query).Scan(&got))
	if got != want {
		t.Errorf("%s = %q, want %q", query, got, want)
	}
}

func channel(t *testing.T, url string) (*amqp.Connection, *amqp.Channel) {
	t.Helper()
	conn, err := amqp.Dial(url)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn, must(conn.Channel())
}

func TestPostgresKeepsCommitsThroughKill(t *testing.T) {
	t.Parallel()
	server := testenv.OwnPostgresWith(t, servers.PostgresOptions{Config: []string{"work_mem = 7MB"}})
	for setting, want := range map[string]string{
		"fsync": "on", "synchronous_commit": "on", "server_encoding": "UTF8", "max_connections": "300", "work_mem": "7MB",
	} {
		wantQuery(t, server.URL(), "SHOW "+setting, want)
	}
	wantQuery(t, server.URL(), "SELECT split_part(current_setting('server_version'), ' ', 1)", server.Version())
	conn := connect(t, server.URL())
	must(conn.Exec(t.Context(), "CREATE TABLE kept AS SELECT 'é' AS name"))
	if server.Start(t.Context()) == nil {
		t.Error("a running server was started again")
	}

	check(t, server.Kill())
	if conn.Ping(t.Context()) == nil {
		t.Fatal("a backend outlived Kill")
	}
	check(t, server.Start(t.Context()))
	wantQuery(t, server.URL(), "SELECT name FROM kept", "é")
	if dump := must(server.Command(t.Context(), "pg_dump", server.URL()).Output()); !strings.Contains(string(dump), "public.kept") {
		t.Errorf("the dump lacks the table:\n%s", dump)
	}
}

func TestPostgresFailsOverWithTLS(t *testing.T) {
	t.Parallel()
	primary := testenv.OwnPostgresWith(t, servers.PostgresOptions{TLS: true})
	if _, err := pgx.Connect(t.Context(), strings.Replace(primary.URL(), "verify-full", "disable", 1)); err == nil {
		t.Error("a connection without TLS was accepted")
	}
	standby, err := primary.StartStandby(t.Context())
	check(t, err)
	t.Cleanup(func() { check(t, standby.Close()) })
	wantQuery(t, primary.URL(), "SELECT sync_state FROM pg_stat_replication", "sync")
	must(connect(t, primary.URL()).Exec(t.Context(), "CREATE TABLE kept AS SELECT 'before' AS name"))

	check(t, primary.Close())
	check(t, standby.Promote(t.Context()))
	wantQuery(t, standby.URL(), "UPDATE kept SET name = name || ' and after' RETURNING name", "before and after")
}

func TestPgBouncerSharesOneBackendBetweenClients(t *testing.T) {
	t.Parallel()
	server := testenv.OwnPostgres(t)
	role := must(url.Parse(server.URL())).User
	pooler := testenv.PgBouncer(t, server, role)
	pooled := pooler.URL(role, "postgres") + "&default_query_exec_mode=exec"
	var backend string
	check(t, connect(t, pooled).QueryRow(t.Context(), "SELECT pg_backend_pid()::text").Scan(&backend))
	wantQuery(t, pooled, "SELECT pg_backend_pid()::text", backend)
	if _, err := pgx.Connect(t.Context(), pooler.URL(url.UserPassword(role.Username(), "wrong"), "postgres")); err == nil {
		t.Error("a wrong password was accepted")
	}
}

func TestFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	t.Parallel()
	testenv.Postgres(t)
	dir := openDir(t)
	_, err := servers.StartPostgres(t.Context(), servers.PostgresOptions{Dir: dir, Config: []string{"no_such_setting = 1"}})
	if err == nil || !strings.Contains(err.Error(), "no_such_setting") {
		t.Errorf("got %v, want an error that names the setting", err)
	}
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

// openDir is a temporary directory that PostgreSQL's user can enter, unlike t.TempDir under root.
func openDir(t *testing.T) string {
	dir := must(os.MkdirTemp("", "onceward-test-"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	check(t, os.Chmod(dir, 0o755))
	return dir
}

// One broker serves every step, because each start costs seconds.
func TestRabbitMQ(t *testing.T) {
	t.Parallel()
	broker := testenv.OwnRabbitMQWith(t, servers.RabbitMQOptions{MutualTLS: true, Config: []string{"channel_max = 77"}})
	conn, ch := channel(t, broker.URL())
	if conn.Config.ChannelMax != 77 || conn.Properties["version"] != broker.Version() {
		t.Errorf("channel_max %d and version %v, want 77 and %s", conn.Config.ChannelMax, conn.Properties["version"], broker.Version())
	}
	must(ch.QueueDeclare("kept", true, false, false, false, nil))

	t.Run("mutual TLS", func(t *testing.T) {
		config := must(broker.Certificates().ClientConfig())
		if _, err := amqp.DialTLS(broker.TLSURL(), &tls.Config{RootCAs: config.RootCAs}); err == nil {
			t.Error("a client without a certificate was accepted")
		}
		check(t, must(amqp.DialTLS(broker.TLSURL(), config)).Close())
	})
	t.Run("memory alarm", func(t *testing.T) {
		blocked := conn.NotifyBlocked(make(chan amqp.Blocking, 2))
		check(t, broker.SetMemoryAlarm(t.Context(), true))
		check(t, ch.Publish("", "kept", false, false, amqp.Publishing{}))
		if !(<-blocked).Active {
			t.Error("the publisher was not blocked")
		}
		check(t, broker.SetMemoryAlarm(t.Context(), false))
		if (<-blocked).Active {
			t.Error("the publisher was not released")
		}
	})
	survives := func(t *testing.T, whileDown func() error) bool {
		check(t, broker.Kill())
		if _, err := amqp.Dial(broker.URL()); err == nil {
			t.Fatal("the broker outlived Kill")
		}
		check(t, errors.Join(whileDown(), broker.Start(t.Context())))
		_, ch := channel(t, broker.URL())
		_, err := ch.QueueDeclarePassive("kept", true, false, false, false, nil)
		return err == nil
	}
	t.Run("restart", func(t *testing.T) {
		if !survives(t, func() error { return nil }) {
			t.Error("the queue was lost")
		}
	})
	t.Run("wipe", func(t *testing.T) {
		if broker.Wipe() == nil {
			t.Error("a running broker was wiped")
		}
		if survives(t, broker.Wipe) {
			t.Error("the queue is still there")
		}
	})
}
