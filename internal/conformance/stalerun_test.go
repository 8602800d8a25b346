package conformance_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"
)

// SQLite's one writer can be held, so that both runs of the job wait for the same commit.
func TestACancelledRunLosesToItsRetryInOneCommit(t *testing.T) {
	for name, order := range map[string][]int{"old first": {0, 1}, "new first": {1, 0}} {
		t.Run(name, func(t *testing.T) {
			on(t, func(w *world) {
				p := w.open()
				ahead, releases := w.latch(), []*latch{w.latch(), w.latch()}
				var runs atomic.Int64
				credits := p.handle("credit", func(_ context.Context, j *job) error {
					run := min(runs.Add(1)-1, 1)
					releases[run].pass()
					j.Queue(insertEffect, []string{"old", "new"}[run], 1)
					return nil
				})
				others := p.handle("other", signed("itself", ahead))
				id, other := credits.submit("a"), others.submit("other")
				p.start()
				w.eventually("the first run", func() bool { return runs.Load() == 1 && others.runs.total() == 1 })
				p.cancel(id)
				p.retry(id)
				w.eventually("the second run", func() bool { return runs.Load() == 2 })

				writer := p.transaction()
				for _, l := range []*latch{ahead, releases[order[0]], releases[order[1]]} {
					l.open()
					time.Sleep(100 * time.Millisecond) // only arranges the order: the outcome is the same in any
				}
				w.must(writer.rollback())
				p.completes(id, other)
				p.stop()
				w.wantEffects("new", "other by itself")
			}, onSQLite)
		})
	}
}
