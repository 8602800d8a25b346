//go:build linux || darwin

package servers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

const supported = true

// detach gives cmd its own session, out of reach of the terminal's Ctrl-C.
func detach(cmd *exec.Cmd, user *account) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if user != nil {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(user.uid), Gid: uint32(user.gid)}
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
	return poll(context.Background(), func(context.Context) error {
		living, err := parents()
		if err != nil {
			return err
		}
		maps.DeleteFunc(tree, func(pid int, _ bool) bool { _, alive := living[pid]; return !alive })
		if len(tree) > 0 {
			return fmt.Errorf("%d processes outlived SIGKILL", len(tree))
		}
		return nil
	})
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

func removeSharedMemory(id int) error {
	_, err := unix.SysvShmCtl(id, unix.IPC_RMID, nil)
	return err
}
