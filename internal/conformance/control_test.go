package conformance_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

func (p *process) retry(id onceward.ID) {
	p.w.Helper()
	_, err := p.Retry(p.w.ctx, id)
	p.w.must(err)
}

func (p *process) cancel(id onceward.ID) {
	p.w.Helper()
	r, err := p.Cancel(p.w.ctx, id)
	p.w.must(err)
	p.w.equal("status", r.Status, onceward.Cancelled)
}

// reaches waits for a job to be retrying after this many attempts.
func (p *process) reaches(id onceward.ID, attempts int) (r *onceward.Record) {
	p.w.Helper()
	p.w.eventually("a retrying job", func() bool {
		r = p.get(id)
		return r.Status == onceward.Retrying && r.Attempts == attempts
	})
	return r
}

func TestRetryGivesAFreshBudget(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", then(func(_ context.Context, j *job) error {
			if j.Attempt < 5 {
				return errDeclined
			}
			return nil
		}), onceward.MaxAttempts(2))
		id := credits.submit("a")
		_, err := p.Retry(w.ctx, id)
		w.wantError(err, onceward.ErrState)
		p.start()
		p.ends(id, onceward.Failed, 2)
		p.retry(id)
		p.ends(id, onceward.Failed, 4)
		w.wantEffects()

		race(4, func(int) {
			if _, err := p.Retry(w.ctx, id); err != nil {
				w.wantError(err, onceward.ErrState)
			}
		})
		w.equal("failures kept", len(p.ends(id, onceward.Completed, 5).Failures), 4)
		for _, steer := range []func(context.Context, onceward.ID) (*onceward.Record, error){p.Retry, p.Cancel} {
			_, err = steer(w.ctx, id)
			w.wantError(err, onceward.ErrState)
			_, err = steer(w.ctx, credits.ID("", "missing"))
			w.wantError(err, onceward.ErrNotFound)
		}
		w.wantEffects("a")
	})
}

func TestACancelledJobKeepsItsKey(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", apply)
		id := credits.submit("a")
		p.cancel(id)
		receipts, _ := credits.SubmitAll(w.ctx, append(items("a"), item{Key: "a"})...)
		w.equal("answers", answers(receipts), "repeat conflict")
		p.start()
		p.completes(credits.submit("b"))
		p.ends(id, onceward.Cancelled, 0)
		w.wantEffects("b")
		p.retry(id)
		p.completes(id)
		w.wantEffects("a", "b")
	})
}

func TestCancelVoidsARunningHandlersWrites(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		release := w.latch()
		credits := p.handle("credit", then(func(ctx context.Context, j *job) (err error) {
			switch release.pass(); j.Key {
			case "live":
				_, err = p.live(ctx)
			case "failing":
				err = errDeclined
			}
			return err
		}))
		ids := credits.submitAll("queued", "live", "failing")
		p.start()
		w.eventually("the handlers", func() bool { return credits.runs.total() == 3 })
		for _, id := range ids {
			p.cancel(id)
		}
		release.open()
		p.stop()
		for _, id := range ids {
			p.ends(id, onceward.Cancelled, 0)
		}
		w.wantEffects()
		w.equal("due rows", w.count("due"), 0)
	})
}

func TestAnOldRunCannotCommitForANewClaim(t *testing.T) {
	each(t, func(w *world) {
		releases, refused := []*latch{w.latch(), w.latch()}, w.latch()
		p := w.open(settings{Probe: func(at engine.Point, jobs []engine.Sighting) {
			if at == engine.AfterCommit && jobs[0].Status == onceward.Completed {
				refused.open()
			}
		}})
		var runs atomic.Int64
		credits := p.handle("credit", func(_ context.Context, j *job) error {
			run := runs.Add(1) - 1
			releases[run].pass()
			j.Queue(insertEffect, []string{"old", "new"}[run], 1)
			return nil
		})
		id := credits.submit("a")
		p.start()
		w.eventually("the first run", func() bool { return runs.Load() == 1 })
		p.cancel(id)
		p.retry(id)
		w.eventually("the second run", func() bool { return runs.Load() == 2 })
		releases[0].open()
		refused.await("the first run's commit")
		releases[1].open()
		p.completes(id)
		w.wantEffects("new")
	})
}

func TestCancelRacingACommitHasOneWinner(t *testing.T) {
	each(t, func(w *world) {
		p, operator := w.open(), w.open()
		verdicts := map[string]chan error{}
		keys := numbered("k", 12)
		for _, key := range keys {
			verdicts[key] = make(chan error, 1)
		}
		credits := p.handle("credit", then(func(ctx context.Context, j *job) (err error) {
			go func() {
				_, err := operator.Cancel(w.ctx, j.ID)
				verdicts[j.Key] <- err
			}()
			if time.Sleep(time.Duration(j.ID[0]) * 8 * time.Microsecond); j.ID[1]%3 == 0 {
				_, err = p.live(ctx)
			}
			return err
		}))
		p.start()
		var completed []string
		for _, key := range keys {
			id := credits.submit(key)
			if err := <-verdicts[key]; errors.Is(err, onceward.ErrState) {
				p.completes(id)
				completed = append(completed, key)
			} else {
				w.must(err)
				p.ends(id, onceward.Cancelled, 0)
			}
		}
		p.stop()
		w.wantEffects(completed...)
	})
}

func TestCancelLosesToAJobThatHasPassedItsFence(t *testing.T) {
	eachPostgres(t, func(w *world) {
		p := w.open()
		fenced, release := w.latch(), w.latch()
		credits := p.handle("credit", then(func(ctx context.Context, _ *job) error {
			_, err := p.live(ctx)
			fenced.open()
			release.pass()
			return err
		}))
		id := credits.submit("a")
		p.start()
		fenced.await("the fence")
		verdict := make(chan error, 1)
		go func() { _, err := p.Cancel(w.ctx, id); verdict <- err }()
		w.awaitBlocked()
		release.open()
		w.wantError(<-verdict, onceward.ErrState)
		p.completes(id)
		w.wantEffects("a")
	})
}

// awaitBlocked waits until a PostgreSQL session that uses this world's tables is waiting for a lock.
func (w *world) awaitBlocked() {
	w.Helper()
	w.eventually("a session to be blocked", func() bool {
		return 0 < w.number(`SELECT count(*) FROM pg_locks waiting JOIN pg_locks held USING (pid) JOIN pg_class c ON c.oid = held.relation
			WHERE NOT waiting.granted AND c.relnamespace = current_schema()::regnamespace`)
	})
}
