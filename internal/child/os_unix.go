//go:build linux || darwin

package child

import (
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	supported = true
	// deathLimit is generous because a process that is inside fsync dies only when that returns.
	deathLimit = 3 * time.Minute
)

// detach gives cmd its own session, out of reach of the terminal's Ctrl-C.
func detach(cmd *exec.Cmd, user *Account) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if user != nil {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(user.UID), Gid: uint32(user.GID)}
	}
}

// killTree follows parentage, because PostgreSQL's backends and Erlang's helpers leave the process
// group. It freezes the whole tree first, so that none forks or reacts to another's death.
func killTree(root int) error {
	tree, err := freezeTree(root)
	for pid := range tree {
		_ = unix.Kill(pid, unix.SIGKILL) // survivors are reported below
	}
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(deathLimit); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		living, err := parents()
		if err != nil {
			return err
		}
		maps.DeleteFunc(tree, func(pid int, _ bool) bool { _, alive := living[pid]; return !alive })
		if len(tree) == 0 {
			return nil
		}
	}
	return fmt.Errorf("%d processes outlived SIGKILL", len(tree))
}

func freezeTree(root int) (map[int]bool, error) {
	tree := map[int]bool{}
	for found := []int{root}; len(found) > 0; {
		for _, pid := range found {
			tree[pid] = true
			if err := unix.Kill(pid, unix.SIGSTOP); err != nil && !errors.Is(err, unix.ESRCH) {
				return tree, err
			}
		}
		living, err := parents()
		if err != nil {
			return tree, err
		}
		found = nil
		for pid, parent := range living {
			if tree[parent] && !tree[pid] {
				found = append(found, pid)
			}
		}
	}
	return tree, nil
}

// killGroup ends what a process that has exited left running in its group.
func killGroup(leader int) { _ = unix.Kill(-leader, unix.SIGKILL) } // most often there is nothing

func signalGroup(leader int, s signal) error {
	return unix.Kill(-leader, map[signal]unix.Signal{terminate: unix.SIGTERM, freeze: unix.SIGSTOP, thaw: unix.SIGCONT}[s])
}
