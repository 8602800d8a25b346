//go:build linux || darwin

package child

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSandbox(t *testing.T) *Sandbox {
	box := must(NewSandbox(Options{Name: "test", Env: []string{"PATH=" + os.Getenv("PATH")}}))
	t.Cleanup(func() {
		if err := box.Close(); err != nil {
			t.Error(err)
		}
	})
	return box
}

func shell(script string) Command { return Command{Program: "/bin/sh", Args: []string{"-c", script}} }

func eventually(t *testing.T, what string, cond func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !cond(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for", what)
		}
	}
}

func dead(pid int) bool {
	_, alive := must(parents())[pid]
	return !alive
}

// printedPID waits for the process to print a process id.
func printedPID(t *testing.T, p *Process) int {
	eventually(t, "a process id", func() bool { return strings.HasSuffix(p.Output(), "\n") })
	return must(strconv.Atoi(strings.TrimSpace(p.Output())))
}

func TestRunReturnsOutputOrExplainsFailure(t *testing.T) {
	box := newSandbox(t)
	if got := must(box.Run(t.Context(), shell("echo hello"))); got != "hello" {
		t.Errorf("output %q", got)
	}
	_, err := box.Run(t.Context(), shell("seq 5000; echo why >&2; exit 86"))
	if err == nil || !strings.Contains(err.Error(), "exit status 86") || !strings.HasSuffix(err.Error(), "5000\nwhy\n") || len(err.Error()) > 5000 {
		t.Errorf("error %.200q", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := box.Run(ctx, shell("sleep 600")); !errors.Is(err, context.Canceled) {
		t.Errorf("error %v", err)
	}
}

func TestKillTakesDescendantsEvenWhenFrozen(t *testing.T) {
	p := must(newSandbox(t).Start(shell("sleep 600 & echo $!; wait")))
	grandchild := printedPID(t, p)
	if err := errors.Join(p.Freeze(), p.Kill()); err != nil {
		t.Fatal(err)
	}
	if p.Ending() != "signal: killed" || !dead(grandchild) {
		t.Errorf("ending %q, grandchild dead: %v", p.Ending(), dead(grandchild))
	}
	if p.Thaw() == nil {
		t.Error("a dead process was signalled")
	}
}

func TestFrozenProcessHandlesTerminateOnceThawed(t *testing.T) {
	p := must(newSandbox(t).Start(shell("trap 'exit 7' TERM; echo $$; while :; do sleep 600 & wait; done")))
	printedPID(t, p)
	if err := errors.Join(p.Freeze(), p.Terminate(), p.Thaw()); err != nil {
		t.Fatal(err)
	}
	if code := must(p.Wait(t.Context())); code != 7 {
		t.Errorf("exit code %d", code)
	}
}

func TestExitedProcessLeavesNoGroup(t *testing.T) {
	orphan := printedPID(t, must(newSandbox(t).Start(shell("sleep 600 & echo $!"))))
	eventually(t, "the orphan to die", func() bool { return dead(orphan) })
}

func TestEverythingEndsWithTheParent(t *testing.T) {
	const variable = "ONCEWARD_TEST_BE_PARENT"
	if os.Getenv(variable) != "" {
		box := newSandbox(t)
		p := must(box.Start(shell("sleep 600")))
		if err := p.Freeze(); err != nil {
			t.Fatal(err)
		}
		fmt.Println(p.PID())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	dir := t.TempDir()
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), variable+"=1", "TMPDIR="+dir)
	defer must(parent.StdinPipe()).Close()
	output := bufio.NewReader(must(parent.StdoutPipe()))
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	pid := must(strconv.Atoi(strings.TrimSpace(must(output.ReadString('\n')))))
	_ = parent.Process.Kill()
	_ = parent.Wait()
	eventually(t, "the child and its files to go", func() bool { return dead(pid) && len(must(os.ReadDir(dir))) == 0 })
}
