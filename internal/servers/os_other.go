//go:build !linux && !darwin

package servers

import (
	"errors"
	"os/exec"
)

const supported = false

func detach(*exec.Cmd, *account) {}

func killTree(int) error { return errors.ErrUnsupported }

func removeSharedMemory(int) error { return errors.ErrUnsupported }
