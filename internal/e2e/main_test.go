// Package e2e_test runs the library and the binary against real RabbitMQ, PostgreSQL and SQLite, and
// kills them. Its ledger has no unique constraint, so an effect that is applied twice shows.
package e2e_test

import (
	"flag"
	"fmt"
	"os"
	"testing"
)

var seed = flag.Uint64("seed", 1, "seed for the order of messages and the points at which processes are killed")

// binaryDir holds the binary for the length of the run.
var binaryDir string

func TestMain(m *testing.M) {
	if spec := os.Getenv(workerVariable); spec != "" {
		fmt.Fprintln(os.Stderr, workerMain(spec))
		os.Exit(1)
	}
	// These tests mostly wait, so more of them run at once than there are cores. -parallel overrides it.
	err := flag.Set("test.parallel", "8")
	if err == nil {
		binaryDir, err = os.MkdirTemp("", "onceward-e2e-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
