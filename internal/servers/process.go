package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var errRunning = errors.New("the server is running; kill it first")

// An account is the user that a server runs as.
type account struct{ uid, gid int }

// A process is a program running in a sandbox, as the leader of its own process group.
type process struct {
	name string
	pid  int
	log  string
	done chan struct{}
	err  error // how it ended; set before done closes
}

// start runs a program in the background, with its output in a new file.
func (s *sandbox) start(env []string, program string, args ...string) (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errors.New("the server is closed")
	}
	name := filepath.Base(program)
	log, err := os.CreateTemp(s.dir, name+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = s.dir, slices.Concat(s.env, env)
	cmd.Stdout, cmd.Stderr = log, log
	detach(cmd, s.owner)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{name: name, pid: cmd.Process.Pid, log: log.Name(), done: make(chan struct{})}
	s.running[p] = true
	go s.reap(p, cmd)
	return p, s.report()
}

func (s *sandbox) reap(p *process, cmd *exec.Cmd) {
	p.err = cmd.Wait()
	s.mu.Lock()
	delete(s.running, p)
	_ = s.report() // a dead janitor shows at the next start, and at close
	s.mu.Unlock()
	close(p.done)
}

// run runs a program to its end and returns its output.
func (s *sandbox) run(ctx context.Context, env []string, program string, args ...string) (string, error) {
	p, err := s.start(env, program, args...)
	if err != nil {
		return "", err
	}
	select {
	case <-ctx.Done():
		return "", errors.Join(fmt.Errorf("%s: %w", p.name, ctx.Err()), p.kill())
	case <-p.done:
	}
	if p.err != nil {
		return "", p.explain(p.err)
	}
	output, err := os.ReadFile(p.log)
	return strings.TrimSpace(string(output)), err
}

// serve starts a server and waits until ready succeeds. On failure nothing is left running.
func (s *sandbox) serve(ctx context.Context, ready func(context.Context) error, env []string, program string, args ...string) (*process, error) {
	p, err := s.start(env, program, args...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err = poll(ctx, func(ctx context.Context) error {
		if !p.alive() {
			cancel(errors.New("exited while starting"))
		}
		return ready(ctx)
	})
	if err != nil {
		return nil, errors.Join(p.explain(err), p.kill())
	}
	return p, nil
}

func (p *process) alive() bool {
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

// kill sends SIGKILL to the process and its descendants, and returns when all are dead.
func (p *process) kill() error {
	if !p.alive() {
		return nil
	}
	if err := killTree(p.pid); err != nil {
		return fmt.Errorf("kill %s: %w", p.name, err)
	}
	<-p.done
	return nil
}

// explain adds the end of the process's output to err, since the file goes with the sandbox.
func (p *process) explain(err error) error {
	const tail = 4000
	output, _ := os.ReadFile(p.log)
	return fmt.Errorf("%s: %w\n%s", p.name, err, output[max(0, len(output)-tail):])
}
