//go:build !linux && !darwin

package servers

import "errors"

func removeSharedMemory(int) error { return errors.ErrUnsupported }
