package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Wait reads a job until it has ended, through any outage. If ctx ends first it returns the last
// state that it read, if any, with ctx's error.
func (e *Engine) Wait(ctx context.Context, id ID) (*Record, error) {
	changed := newSignal()
	defer e.watchers.add(id, changed)()
	var last *Record
	for looks := int64(1); ; looks++ {
		rec, err := e.Get(ctx, id)
		switch {
		case err == nil && rec.Status.Ended():
			return rec, nil
		case err == nil:
			last = rec
		case ctx.Err() == nil && !errors.Is(err, ErrUnavailable):
			return nil, err
		}
		pause, cancel := context.WithTimeout(ctx, backoff(10*time.Millisecond, 250*time.Millisecond, looks))
		changed.wait(pause)
		if cancel(); ctx.Err() != nil {
			return last, ctx.Err()
		}
	}
}

// watchers are the callers of Wait, who hear at once of a commit in this process.
type watchers struct {
	mu   sync.Mutex
	byID map[ID][]signal
}

func (w *watchers) add(id ID, s signal) (remove func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byID == nil {
		w.byID = map[ID][]signal{}
	}
	w.byID[id] = append(w.byID[id], s)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.byID[id] = slices.DeleteFunc(w.byID[id], func(other signal) bool { return other == s }); len(w.byID[id]) == 0 {
			delete(w.byID, id)
		}
	}
}

func (w *watchers) notify(jobs []*job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, j := range jobs {
		if j.won && j.try.status.Ended() {
			for _, s := range w.byID[j.id] {
				s.send()
			}
		}
	}
}
