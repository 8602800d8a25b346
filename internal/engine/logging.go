package engine

import (
	"log/slog"
	"sync"
	"time"
)

// troubles logs a failure that goes on, at most every ten seconds.
type troubles struct {
	log  *slog.Logger
	mu   sync.Mutex
	last time.Time
}

func (t *troubles) report(msg string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.last) > 10*time.Second {
		t.last = time.Now()
		t.log.Error(msg, "error", errorText(err))
	}
}

// ration keeps a flood of failing jobs from flooding the log. The database has every failure.
type ration struct {
	mu   sync.Mutex
	used int
}

const failuresPerSecond = 20

func (r *ration) admit(log *slog.Logger) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.used++; r.used == 1 {
		time.AfterFunc(time.Second, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.used > failuresPerSecond {
				log.Warn("more jobs failed than were logged", "unlogged", r.used-failuresPerSecond)
			}
			r.used = 0
		})
	}
	return r.used <= failuresPerSecond
}
