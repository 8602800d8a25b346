package check

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/evidence"
)

// A trickle counts one effect for each of its keys from that key's moment on.
type trickle map[string]time.Time

func (c trickle) count(_ context.Context, key string) (int, error) {
	if time.Now().Before(c[key]) {
		return 0, nil
	}
	return 1, nil
}

func (trickle) Close() error { return nil }

// A consumer may serve new messages at once while it works off a backlog, for longer than any one wait.
func TestEachEffectRenewsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		due := trickle{}
		s := &session{Config: Defaults(), counter: due, progress: evidence.NewProgress(io.Discard, 0), book: book{keys: map[string]*key{}}}
		keys := s.newKeys(s.begin(trials()[0], 0, 1), 10)
		for i, k := range keys {
			due[k.id] = time.Now().Add(time.Duration(i) * 20 * time.Second)
		}
		due[keys[9].id] = time.Now().Add(time.Hour)
		if all, err := s.awaitEffects(t.Context(), s.Settle, keys...); all || err != nil || len(missing(keys)) != 1 {
			t.Fatalf("all: %v, error: %v, missing: %d", all, err, len(missing(keys)))
		}
	})
}
