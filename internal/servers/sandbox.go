// Package servers runs private, throwaway PostgreSQL, PgBouncer and RabbitMQ servers on loopback
// ports, for tests, the crash lab and benchmarks. A server and its files end with Close, or with the
// process that started it, however that process dies. Servers run on Linux and macOS.
//
// Kill, Start, Wipe and Close of one server must not be called concurrently with each other.
package servers

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/child"
)

const (
	loopback     = "127.0.0.1"
	username     = "onceward"
	startTimeout = 3 * time.Minute
	pollInterval = 25 * time.Millisecond
)

var errRunning = errors.New("the server is running; kill it first")

// A sandbox holds one server's files and processes.
type sandbox struct{ *child.Sandbox }

func newSandbox(options child.Options) (*sandbox, error) {
	parent, err := filepath.Abs(options.Parent)
	if err != nil {
		return nil, err
	}
	if options.Owner != nil && !openToAll(parent) {
		return nil, fmt.Errorf("%s cannot run as root, and other users cannot enter %s", options.Name, parent)
	}
	box, err := child.NewSandbox(options)
	if err != nil {
		return nil, err
	}
	return &sandbox{box}, nil
}

// run runs a program to its end and returns its output.
func (s *sandbox) run(ctx context.Context, env []string, program string, args ...string) (string, error) {
	return s.Run(ctx, child.Command{Program: program, Args: args, Env: env})
}

// serve starts a server and waits until ready succeeds. On failure nothing is left running.
func (s *sandbox) serve(ctx context.Context, ready func(context.Context) error, env []string, program string, args ...string) (*child.Process, error) {
	p, err := s.Start(child.Command{Program: program, Args: args, Env: env})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err = poll(ctx, func(ctx context.Context) error {
		if !p.Alive() {
			cancel(errors.New("exited while starting"))
		}
		return ready(ctx)
	})
	if err != nil {
		return nil, errors.Join(p.Explain(err), p.Kill())
	}
	return p, nil
}

// openToAll reports whether every user can enter dir, or could once it is made.
func openToAll(dir string) bool {
	if info, err := os.Stat(dir); err == nil && info.Mode()&0o001 == 0 {
		return false
	}
	return dir == filepath.Dir(dir) || openToAll(filepath.Dir(dir))
}

var takenPorts sync.Map

// freePort picks below the systems' ephemeral ranges, so that no outgoing connection can take the
// port while its server is down.
func freePort() (int, error) {
	const lowest, count, tries = 10000, 22000, 200
	err := errors.New("all were used before")
	for range tries {
		port := lowest + rand.IntN(count)
		if _, taken := takenPorts.LoadOrStore(port, true); taken {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", address(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("find a free loopback port: %w", err)
}

// FreeAddress returns a loopback address for a server that is killed and started again.
func FreeAddress() (string, error) {
	port, err := freePort()
	return address(port), err
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// listening is a check that a port accepts connections.
func listening(port int) func(context.Context) error {
	return func(context.Context) error {
		conn, err := net.Dial("tcp", address(port))
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// lines is the text of a config file.
func lines(groups ...[]string) string { return strings.Join(slices.Concat(groups...), "\n") + "\n" }

// poll calls check until it succeeds, ctx ends or startTimeout passes.
func poll(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (last check: %w)", context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}
