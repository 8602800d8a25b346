package main

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// serve is the real binary, with one declared insert into PostgreSQL.
func serve(guess float64) contender {
	return contender{name: "Onceward serve", ours: true, books: oncewardBooks, guess: guess}
}

const serveConfig = `[handlers.credit.consume]
queue = %q

[[handlers.credit.sql]]
run = "INSERT INTO effects (key, account, amount) VALUES (@job_key, @account, @amount)"
`

func (t *trial) spawnServe(ctx context.Context) error {
	if err := t.bench.buildBinary(ctx); err != nil {
		return err
	}
	if t.Listen == "" {
		if err := t.chooseAddress(); err != nil {
			return err
		}
	}
	config := filepath.Join(t.dir, "onceward.toml")
	if err := os.WriteFile(config, fmt.Appendf(nil, serveConfig, t.Queue), 0o600); err != nil {
		return err
	}
	database, err := url.Parse(t.Database)
	if err != nil {
		return err
	}
	query := database.Query()
	query.Set("pool_max_conns", strconv.Itoa(t.Pool))
	database.RawQuery = query.Encode()

	p := &process{cmd: exec.CommandContext(ctx, t.bench.binary, "serve", "--config", config, "--listen", t.Listen)}
	p.cmd.Env = append(os.Environ(), "ONCEWARD_DATABASE="+database.String(), "ONCEWARD_BROKER="+t.Broker)
	p.ask = func() error { return p.cmd.Process.Signal(syscall.SIGTERM) }
	return t.launch(p)
}

// chooseAddress finds a free loopback port for the contender to listen on.
func (t *trial) chooseAddress() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	t.Listen = listener.Addr().String()
	return listener.Close()
}

// buildBinary builds in the parent module, so that the binary has that module's own dependencies.
func (b *bench) buildBinary(ctx context.Context) error {
	if b.binary != "" {
		return nil
	}
	path := filepath.Join(b.dir, "onceward")
	out, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", path, "./cmd/onceward").CombinedOutput()
	if err != nil {
		return fmt.Errorf("building onceward: %w: %s", err, strings.TrimSpace(string(out)))
	}
	b.binary = path
	return nil
}
