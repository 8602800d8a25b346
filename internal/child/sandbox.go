// Package child starts, signals and waits for other programs, and never leaves one behind. Each runs
// in a Sandbox, whose processes and files end with Close, or with this process, however it dies.
// It works on Linux and macOS.
package child

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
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

// An Account is a user to run programs as.
type Account struct{ UID, GID int }

// Options configures a Sandbox.
type Options struct {
	// Name becomes part of the directory's name.
	Name string
	// Parent is where the directory is made. The default is the temporary directory.
	Parent string
	// StopSignal names the signal that ends the processes if this one dies first. The default is KILL.
	StopSignal string
	// Owner owns the directory and the processes. Nil is the current user.
	Owner *Account
	// Env is every process's environment. HOME and TMPDIR are the directory, unless Env sets them.
	Env []string
}

// A Sandbox is a temporary directory and the processes that work in it. It is safe for concurrent use.
type Sandbox struct {
	dir     string
	owner   *Account
	env     []string
	janitor *exec.Cmd
	tell    io.WriteCloser

	mu      sync.Mutex
	running map[*Process]bool
	closed  bool
}

// NewSandbox makes the directory.
func NewSandbox(options Options) (*Sandbox, error) {
	if !supported {
		return nil, fmt.Errorf("supervising processes needs Linux or macOS: %w", errors.ErrUnsupported)
	}
	parent, err := filepath.Abs(cmp.Or(options.Parent, os.TempDir()))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "onceward-"+options.Name+"-")
	if err != nil {
		return nil, err
	}
	s := &Sandbox{dir: dir, owner: options.Owner, running: map[*Process]bool{}}
	s.env = append([]string{"HOME=" + dir, "TMPDIR=" + dir}, options.Env...)
	s.janitor = exec.Command("/bin/sh", "-c", janitorScript, "onceward-janitor", dir, cmp.Or(options.StopSignal, "KILL"))
	detach(s.janitor, nil)
	if s.tell, err = s.janitor.StdinPipe(); err == nil {
		err = s.janitor.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	if err := s.own(dir); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Path names a file in the directory, or with no elem the directory itself.
func (s *Sandbox) Path(elem ...string) string {
	return filepath.Join(s.dir, filepath.Join(elem...))
}

// Env is the environment that the sandbox's processes share.
func (s *Sandbox) Env() []string { return slices.Clone(s.env) }

func (s *Sandbox) own(path string) error {
	if s.owner == nil {
		return nil
	}
	return os.Chown(path, s.owner.UID, s.owner.GID)
}

// Write makes a file that only the sandbox's user can read.
func (s *Sandbox) Write(path, content string) error {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		return err
	}
	return s.own(path)
}

// report gives the janitor the running process groups. The caller holds s.mu.
func (s *Sandbox) report() error {
	var line strings.Builder
	for p := range s.running {
		line.WriteString(strconv.Itoa(p.pid) + " ")
	}
	_, err := fmt.Fprintln(s.tell, line.String())
	return err
}

// Close kills what still runs and removes the directory. Later calls do nothing.
func (s *Sandbox) Close() error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return nil
	}
	s.closed = true
	var left []*Process
	for p := range s.running {
		left = append(left, p)
	}
	s.mu.Unlock()

	var err error
	for _, p := range left {
		err = errors.Join(err, p.Kill())
	}
	err = errors.Join(err, s.tell.Close())
	if failure := s.janitor.Wait(); failure != nil {
		err = errors.Join(err, fmt.Errorf("remove %s: %w", s.dir, failure))
	}
	return err
}
