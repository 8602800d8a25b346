//go:build linux || darwin

package servers

import "golang.org/x/sys/unix"

func removeSharedMemory(id int) error {
	_, err := unix.SysvShmCtl(id, unix.IPC_RMID, nil)
	return err
}
