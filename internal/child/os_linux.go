package child

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// parents maps each living process to its parent. Zombies are dead: a container may never reap them.
func parents() (map[int]int, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	living := map[int]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err != nil {
			continue
		}
		var state string
		var parent int
		_, afterName, _ := strings.CutLast(string(stat), ")")
		if _, err := fmt.Sscan(afterName, &state, &parent); err == nil && (state != "Z" || hasThreads(entry.Name())) {
			living[pid] = parent
		}
	}
	return living, nil
}

// hasThreads tells a zombie from a process whose first thread has ended while others, which still
// hold its sockets and files, have not.
func hasThreads(pid string) bool {
	threads, _ := os.ReadDir("/proc/" + pid + "/task")
	return len(threads) > 1
}
