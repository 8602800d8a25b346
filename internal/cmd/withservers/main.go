// Withservers runs a command with a private PostgreSQL server and RabbitMQ broker, installing them
// and PgBouncer if they are missing, and exits with the command's exit code.
//
//	go run ./internal/cmd/withservers go test ./...
//
// The command finds their URLs in ONCEWARD_TEST_POSTGRES and ONCEWARD_TEST_AMQP.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/onceward/onceward/internal/servers"
	"github.com/onceward/onceward/internal/testenv"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: withservers COMMAND [ARGUMENT...]")
		os.Exit(2)
	}
	code, err := run(os.Args[1], os.Args[2:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "withservers:", err)
		code = max(code, 1)
	}
	os.Exit(code)
}

func run(program string, args []string) (code int, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if _, err := exec.LookPath(program); err != nil {
		return 127, err
	}
	if err := servers.Install(ctx); err != nil {
		return 1, err
	}
	if err := servers.InstallPgBouncer(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "withservers: the tests that need PgBouncer will fail:", err)
	}

	var (
		database               *servers.Postgres
		broker                 *servers.RabbitMQ
		databaseErr, brokerErr error
		starting               sync.WaitGroup
	)
	starting.Go(func() { database, databaseErr = servers.StartPostgres(ctx, servers.PostgresOptions{}) })
	starting.Go(func() { broker, brokerErr = servers.StartRabbitMQ(ctx, servers.RabbitMQOptions{}) })
	starting.Wait()
	if databaseErr == nil {
		defer func() { err = errors.Join(err, database.Close()) }()
	}
	if brokerErr == nil {
		defer func() { err = errors.Join(err, broker.Close()) }()
	}
	if err := errors.Join(databaseErr, brokerErr); err != nil {
		return 1, err
	}
	fmt.Fprintf(os.Stderr, "withservers: PostgreSQL %s and RabbitMQ %s are up\n", database.Version(), broker.Version())

	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(),
		testenv.PostgresVariable+"="+database.URL(), testenv.AMQPVariable+"="+broker.URL(), testenv.RequireVariable+"=1")
	return attend(cmd)
}

// attend runs cmd in the foreground and returns its exit code as a shell would.
func attend(cmd *exec.Cmd) (int, error) {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 1, err
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
