package e2e_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/testenv"
)

// transcript keeps the library's log, and shows the end of it if the test fails.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func newTranscript(t *testing.T) *transcript {
	log := &transcript{}
	t.Cleanup(func() {
		if text := log.String(); t.Failed() && text != "" {
			t.Logf("the library's log:\n%s", text[max(0, len(text)-3000):])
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

// process is a child that ends with its test.
type process struct {
	*child.Process
	t *testing.T
}

func start(t *testing.T, command child.Command) *process {
	t.Helper()
	box, err := child.NewSandbox(child.Options{Name: "e2e"})
	must(t, err)
	t.Cleanup(func() { must(t, box.Close()) })
	p, err := box.Start(command)
	must(t, err)
	t.Cleanup(func() {
		output := p.Output()
		if strings.Contains(output, "DATA RACE") {
			t.Error("a child process has a data race")
		}
		if t.Failed() {
			t.Logf("process %d (%s):\n%s", p.PID(), p.Ending(), output)
		}
	})
	return &process{p, t}
}

// kill sends SIGKILL, and fails the test if the process had ended by itself.
func (p *process) kill() {
	p.t.Helper()
	must(p.t, p.Kill())
	equal(p.t, "ending", p.Ending(), "signal: killed")
}

// terminate sends SIGTERM, and checks that the process exits 0.
func (p *process) terminate() {
	p.t.Helper()
	must(p.t, p.Terminate())
	testenv.Eventually(p.t, "an exit after SIGTERM", func() bool { return !p.Alive() })
	equal(p.t, "ending after SIGTERM", p.Ending(), "exit status 0")
}
