package child

import "golang.org/x/sys/unix"

// parents maps each living process to its parent.
func parents() (map[int]int, error) {
	const zombie = 5 // SZOMB in sys/proc.h
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	living := map[int]int{}
	for i := range all {
		if p := &all[i]; p.Proc.P_stat != zombie {
			living[int(p.Proc.P_pid)] = int(p.Eproc.Ppid)
		}
	}
	return living, err
}
