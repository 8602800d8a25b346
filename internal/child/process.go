package child

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Command is a program to run in a Sandbox.
type Command struct {
	Program string
	Args    []string
	// Env adds to the sandbox's environment.
	Env []string
	// Dir is the working directory. The default is the sandbox's.
	Dir string
	// Files become the descriptors 3, 4 and so on. The caller closes its own copies.
	Files []*os.File
}

// A Process is a running program, the leader of its own process group. When it exits, the rest of
// its group is killed.
type Process struct {
	name  string
	pid   int
	log   string
	done  chan struct{}
	state *os.ProcessState // set before done closes
}

type signal int

const (
	terminate signal = iota
	freeze
	thaw
)

// Start runs a program in the background, with its output in a new file.
func (s *Sandbox) Start(c Command) (*Process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errors.New("the sandbox is closed")
	}
	name := filepath.Base(c.Program)
	log, err := os.CreateTemp(s.dir, name+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(c.Program, c.Args...)
	cmd.Dir, cmd.Env = cmp.Or(c.Dir, s.dir), slices.Concat(s.env, c.Env)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, c.Files
	detach(cmd, s.owner)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{name: name, pid: cmd.Process.Pid, log: log.Name(), done: make(chan struct{})}
	s.running[p] = true
	go s.reap(p, cmd)
	return p, s.report()
}

func (s *Sandbox) reap(p *Process, cmd *exec.Cmd) {
	_ = cmd.Wait() // the state says how it ended
	p.state = cmd.ProcessState
	killGroup(p.pid)
	s.mu.Lock()
	delete(s.running, p)
	_ = s.report() // a dead janitor shows at the next Start, and at Close
	s.mu.Unlock()
	close(p.done)
}

// Run runs a program to its end and returns its output. Any exit code but 0 is an error.
func (s *Sandbox) Run(ctx context.Context, c Command) (string, error) {
	p, err := s.Start(c)
	if err != nil {
		return "", err
	}
	code, err := p.Wait(ctx)
	if err != nil {
		return "", errors.Join(fmt.Errorf("%s: %w", p.name, err), p.Kill())
	}
	if code != 0 {
		return "", p.Explain(errors.New(p.Ending()))
	}
	output, err := os.ReadFile(p.log)
	return strings.TrimSpace(string(output)), err
}

// PID is the process's id.
func (p *Process) PID() int { return p.pid }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Alive reports whether the process has yet to end. A nil process has ended.
func (p *Process) Alive() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait returns the exit code, which is -1 for a process that a signal ended.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.done:
		return p.state.ExitCode(), nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// Ending says how the process ended, as "exit status 86" or "signal: killed", or that it is "running".
func (p *Process) Ending() string {
	if p.Alive() {
		return "running"
	}
	return p.state.String()
}

// Kill sends SIGKILL to the process and its descendants, and returns when all are dead.
func (p *Process) Kill() error {
	if !p.Alive() {
		return nil
	}
	if err := killTree(p.pid); err != nil {
		return fmt.Errorf("kill %s: %w", p.name, err)
	}
	<-p.done
	return nil
}

// Terminate sends SIGTERM to the process's group, and does not wait.
func (p *Process) Terminate() error { return p.signal(terminate) }

// Freeze sends SIGSTOP to the process's group.
func (p *Process) Freeze() error { return p.signal(freeze) }

// Thaw sends SIGCONT to the process's group.
func (p *Process) Thaw() error { return p.signal(thaw) }

func (p *Process) signal(s signal) error {
	if !p.Alive() {
		return fmt.Errorf("%s has ended: %s", p.name, p.Ending())
	}
	return signalGroup(p.pid, s)
}

// Output is the end of what the process has written to its standard output and error. It is empty
// once the sandbox is closed.
func (p *Process) Output() string {
	const tail = 4000
	log, err := os.Open(p.log)
	if err != nil {
		return ""
	}
	defer log.Close()
	_, _ = log.Seek(-tail, io.SeekEnd) // a shorter file is read from its start
	output, _ := io.ReadAll(io.LimitReader(log, tail))
	return string(output)
}

// Explain adds the process's name and Output to err, since the file goes with the sandbox.
func (p *Process) Explain(err error) error {
	return fmt.Errorf("%s: %w\n%s", p.name, err, p.Output())
}
