package engine

import (
	"context"
	"math/rand/v2"
	"time"
)

func retryDelay(tries int64) time.Duration { return backoff(10*time.Millisecond, time.Second, tries) }

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// backoff is the delay after the nth failure: first, doubled each time, with jitter, up to limit.
func backoff(first, limit time.Duration, n int64) time.Duration {
	limit = max(first, limit)
	for ; n > 1 && first < limit; n-- {
		first *= 2
	}
	return min(jitter(min(first, limit)), limit)
}

func jitter(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (0.8 + 0.4*rand.Float64()))
}
