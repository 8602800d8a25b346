// Package servers runs private, throwaway PostgreSQL and RabbitMQ servers on loopback ports, for
// tests, the crash lab and benchmarks. A server and its files end with Close, or with the process
// that started it, however that process dies. Servers run on Linux and macOS.
//
// Kill, Start, Wipe and Close of one server must not be called concurrently with each other.
package servers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	loopback     = "127.0.0.1"
	username     = "onceward"
	startTimeout = 3 * time.Minute
	pollInterval = 25 * time.Millisecond
)

// janitorScript outlives this process. Each line of its input lists the process groups now running;
// the input ends when the sandbox is closed or this process dies. $1 is the directory to remove and
// $2 the signal that ends the groups.
const janitorScript = `
while read -r line; do groups=$line; done
for group in $groups; do kill -s "$2" -- "-$group"; kill -s CONT -- "-$group"; done
for group in $groups; do
	for second in 1 2 3 4 5 6 7 8 9 10; do kill -s 0 -- "-$group" || break; sleep 1; done
	kill -s KILL -- "-$group"
done
rm -rf -- "$1"
`

// A sandbox is a temporary directory and the processes that work in it.
type sandbox struct {
	dir     string
	owner   *account // nil for the current user
	env     []string
	janitor *exec.Cmd
	tell    io.WriteCloser

	mu      sync.Mutex
	running map[*process]bool
	closed  bool
}

// newSandbox makes a directory under parent. stopSignal names the signal that ends its processes
// if this process dies first.
func newSandbox(parent, name, stopSignal string, owner *account, env []string) (*sandbox, error) {
	if !supported {
		return nil, fmt.Errorf("private servers need Linux or macOS: %w", errors.ErrUnsupported)
	}
	parent, err := filepath.Abs(parent)
	if err != nil {
		return nil, err
	}
	if owner != nil && !openToAll(parent) {
		return nil, fmt.Errorf("%s cannot run as root, and other users cannot enter %s", name, parent)
	}
	dir, err := os.MkdirTemp(parent, "onceward-"+name+"-")
	if err != nil {
		return nil, err
	}
	s := &sandbox{dir: dir, owner: owner, running: map[*process]bool{}}
	s.env = append([]string{"HOME=" + dir, "TMPDIR=" + dir}, env...)
	s.janitor = exec.Command("/bin/sh", "-c", janitorScript, "onceward-janitor", dir, stopSignal)
	detach(s.janitor, nil)
	if s.tell, err = s.janitor.StdinPipe(); err == nil {
		err = s.janitor.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	if err := s.own(dir); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *sandbox) path(elem ...string) string {
	return filepath.Join(s.dir, filepath.Join(elem...))
}

func (s *sandbox) own(path string) error {
	if s.owner == nil {
		return nil
	}
	return os.Chown(path, s.owner.uid, s.owner.gid)
}

// write makes a file that only the sandbox's user can read.
func (s *sandbox) write(path, content string) error {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		return err
	}
	return s.own(path)
}

// report gives the janitor the running process groups. The caller holds s.mu.
func (s *sandbox) report() error {
	var line strings.Builder
	for p := range s.running {
		line.WriteString(strconv.Itoa(p.pid) + " ")
	}
	_, err := fmt.Fprintln(s.tell, line.String())
	return err
}

// close kills what still runs and removes the directory. Later calls do nothing.
func (s *sandbox) close() error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return nil
	}
	s.closed = true
	var left []*process
	for p := range s.running {
		left = append(left, p)
	}
	s.mu.Unlock()

	var err error
	for _, p := range left {
		err = errors.Join(err, p.kill())
	}
	err = errors.Join(err, s.tell.Close())
	if failure := s.janitor.Wait(); failure != nil {
		err = errors.Join(err, fmt.Errorf("remove %s: %w", s.dir, failure))
	}
	return err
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

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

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
