package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Exit code 1 convicts the consumer, so no mistake of the user's may end with it.
func TestCheckExitsWithTwoOnEveryMistake(t *testing.T) {
	dir := t.TempDir()
	message := filepath.Join(dir, "message.json")
	if err := os.WriteFile(message, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	valid := []string{
		"--broker", "amqp://user:hidden@%zz/", "--queue", "q", "--message", message, "--out", filepath.Join(dir, "out"),
		"--database", filepath.Join(dir, "ledger.db"), "--count", "SELECT count(*) FROM ledger WHERE op = @key",
	}
	for mistake, want := range map[string]string{
		"":                                     "command after --",
		"-- true":                              "--broker must be",
		"--borker x -- true":                   "unknown flag",
		"--settle soon -- true":                "invalid",
		"--kills 0 -- true":                    "from 1 to",
		"--skip clean -- true":                 "choose from",
		"--header x -- true":                   "name=value",
		"--message absent.json -- true":        "absent.json",
		"--count SELECT('@key') -- true":       "must use @key",
		"--count-command true -- true":         "either",
		"--database mysql://u:hidden@ -- true": "--count-command",
		"--database-env DB -- true":            "postgres://",
	} {
		cmd := checkCommand()
		cmd.SetArgs(append(valid, strings.Fields(mistake)...))
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		err := cmd.Execute()
		if exit, ok := errors.AsType[*exitError](err); !ok || exit.code != 2 || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%q: %v, want exit code 2 and %q", mistake, err, want)
		}
	}
}
