//go:build unix

package main

import (
	"os/exec"
	"testing"
)

func TestExitCodeIsPassedOn(t *testing.T) {
	for script, want := range map[string]int{"true": 0, "exit 7": 7, "kill -s KILL $$": 137} {
		if got, err := attend(exec.CommandContext(t.Context(), "sh", "-c", script)); got != want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", script, got, err, want)
		}
	}
}
