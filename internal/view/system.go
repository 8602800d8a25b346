package view

import (
	"time"

	"github.com/onceward/onceward"
)

// TypeCounts is onceward.TypeStats with the names that programs see.
type TypeCounts struct {
	Type       string `json:"type"`
	Pending    int64  `json:"pending"`
	Retrying   int64  `json:"retrying"`
	Completed  int64  `json:"completed"`
	Failed     int64  `json:"failed"`
	Cancelled  int64  `json:"cancelled"`
	Duplicates int64  `json:"duplicates"`
	Conflicts  int64  `json:"conflicts"`
	Paused     bool   `json:"paused"`
}

// Silent reports a process whose row outlives it. Only another process removes the row, so that of
// the last one to die stays.
func Silent(p onceward.Process) bool { return time.Since(p.SeenAt) > 15*time.Second }

// Alive counts the processes that are not silent.
func Alive(processes []onceward.Process) (n int64) {
	for _, p := range processes {
		if !Silent(p) {
			n++
		}
	}
	return n
}
