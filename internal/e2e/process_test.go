package e2e_test

import (
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/onceward/onceward/internal/testenv"
)

// transcript keeps a program's output, and shows the end of it if the test fails.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func newTranscript(t *testing.T, of string) *transcript {
	log := &transcript{}
	t.Cleanup(func() {
		if text := log.String(); t.Failed() && text != "" {
			t.Logf("output of %s:\n%s", of, text[max(0, len(text)-3000):])
		}
	})
	return log
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// dieWithParent, where the system has it, ends children even if the test binary is killed.
var dieWithParent *syscall.SysProcAttr

// process is a child that ends with its test.
type process struct {
	t     *testing.T
	cmd   *exec.Cmd
	log   *transcript
	ended chan struct{}
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, log: newTranscript(t, "a child process"), ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = p.log, p.log, dieWithParent
	must(t, cmd.Start())
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // ProcessState has the outcome
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.ended
		if strings.Contains(p.log.String(), "DATA RACE") {
			t.Errorf("a child process has a data race:\n%s", p.log)
		}
	})
	return p
}

func (p *process) alive() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// exitCode waits for the process to end. It is -1 for one that a signal ended.
func (p *process) exitCode() int {
	p.t.Helper()
	testenv.Eventually(p.t, "a process to end", func() bool { return !p.alive() })
	return p.cmd.ProcessState.ExitCode()
}

// kill sends SIGKILL, and fails the test if the process had ended by itself.
func (p *process) kill() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Kill())
	<-p.ended
}

// terminate sends SIGTERM, and checks that the process exits 0.
func (p *process) terminate() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	equal(p.t, "exit code after SIGTERM", p.exitCode(), 0)
}
