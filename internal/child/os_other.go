//go:build !linux && !darwin

package child

import (
	"errors"
	"os/exec"
)

const supported = false

func detach(*exec.Cmd, *Account) {}

func killTree(int) error { return errors.ErrUnsupported }

func killGroup(int) {}

func signalGroup(int, signal) error { return errors.ErrUnsupported }
