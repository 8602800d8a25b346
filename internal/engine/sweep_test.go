package engine

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAWorkerClaimsFurtherAheadOnlyInABacklogOfBriefRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const concurrency = 100
		w := newWorker(nil, &Kind{Concurrency: concurrency})
		finish := func(runs int, took time.Duration) {
			for range runs {
				w.vacate(&Run{clock: clock{began: time.Now().Add(-took)}}, true)
			}
		}
		want := func(when string, ahead int) {
			t.Helper()
			w.setDue(0, true)
			if got := w.prospect().limit - concurrency; got != ahead {
				t.Errorf("%s it would claim %d jobs that cannot start, want %d", when, got, ahead)
			}
		}
		want("at first", claimAhead)
		finish(1000, time.Millisecond)
		want("after brief runs", concurrency)
		finish(1, briefRun)
		want("after a slow run", claimAhead)

		w.setDue(0, false)
		w.prospect()
		finish(1000, time.Millisecond)
		want("in a new backlog", claimAhead)

		finish(1000, time.Millisecond)
		w.kind.MaxRunning = 500
		want("under a limit", 0)
	})
}
