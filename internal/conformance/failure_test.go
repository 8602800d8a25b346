package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/onceward/onceward"
)

func returning(err error) handler { return func(context.Context, *job) error { return err } }

type fragileError struct{ cause error }

func (e *fragileError) Error() string { return e.cause.Error() }
func (e *fragileError) Unwrap() error { return e.cause }

type plainError struct{ text string }

func (e *plainError) Error() string { return e.text }

func TestEveryWayToFailIsRecorded(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		p.play(map[string]scenario{
			"1":  {returning(errDeclined), "declined"},
			"2":  {queueing(func(*job) { panic("oops") }), "panic: oops"},
			"3":  {queueing(func(*job) { runtime.Goexit() }), "ended its goroutine"},
			"4":  {returning((*fragileError)(nil)), "nil"},
			"5":  {returning((*plainError)(nil)), "nil"},
			"6":  {returning(errors.New(strings.Repeat("€", 1<<20/3))), "€€€"},
			"7":  {returning(errors.New("bad \xff\x00 text")), "bad \uFFFD\uFFFD text"},
			"8":  {returning(fmt.Errorf("calling the bank: %w", io.ErrUnexpectedEOF)), "calling the bank"},
			"9":  {returning(context.DeadlineExceeded), "deadline"},
			"10": {returning(context.Canceled), "canceled"},
			"11": {returning(onceward.Permanent(nil)), ""},
			"12": {returning(onceward.RetryAfter(nil, time.Hour)), ""},
		})
		for _, r := range p.list(onceward.Filter{Status: onceward.Failed}) {
			if len(r.Error) > 8<<10 || !utf8.ValidString(r.Error) {
				w.Errorf("job %s has an error of %d bytes: %.40q", r.Key, len(r.Error), r.Error)
			}
		}
	})
}

func TestAnErrorWithNoTextIsStillAFailure(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", returning(errors.New("")), onceward.MaxAttempts(1))
		p.start()
		w.equal("failures", len(p.ends(credits.submit("a"), onceward.Failed, 1).Failures), 1)
	})
}

func TestPermanentFailuresAreNotRetried(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		permanent := onceward.Permanent(errDeclined)
		credits := p.handle("credit", then(func(_ context.Context, j *job) error {
			if j.Key == "delayed" {
				return onceward.RetryAfter(permanent, time.Millisecond)
			}
			return fmt.Errorf("charging: %w", permanent)
		}))
		p.start()
		w.equal("error", p.ends(credits.submit("a"), onceward.Failed, 1).Error, "charging: the card was declined")
		p.ends(credits.submit("delayed"), onceward.Failed, 1)
		for key, body := range map[string]string{"text": `{"amount":"1"}`, "twice": `{"amount":1,"amount":9}`, "cut": `{"amo`} {
			r, err := p.Submit(w.ctx, onceward.Submission{Type: "credit", Key: key, Payload: []byte(body)})
			w.must(err)
			w.mentions(p.ends(r.ID, onceward.Failed, 1).Error, "cannot decode")
		}
		w.wantEffects()
	})
}

func TestSnoozeSpendsNoAttempt(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		var runs tally
		credits := p.handle("credit", then(func(_ context.Context, j *job) error {
			w.equal("attempt", j.Attempt, 1)
			if run := runs.add(j.Key); j.Key == "long" {
				return onceward.Snooze(time.Hour)
			} else if run < 4 {
				return onceward.Snooze(time.Duration(run-2) * time.Millisecond)
			}
			return nil
		}), onceward.MaxAttempts(1))
		ids := credits.submitAll("short", "long")
		p.start()
		w.equal("failures", len(p.ends(ids[0], onceward.Completed, 1).Failures), 0)
		w.eventually("the long snooze", func() bool { return time.Until(p.get(ids[1]).RunAt) > 50*time.Minute })
		w.equal("status", p.get(ids[1]).Status, onceward.Pending)
		w.equal("runs", []int{runs.of("short"), runs.of("long")}, []int{4, 1})
		w.wantEffects("short")
	})
}

func TestDelaysAreKeptInTheDatabase(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", func(_ context.Context, j *job) error {
			return onceward.RetryAfter(errDeclined, time.Duration(j.Payload.Amount)*time.Hour)
		}, onceward.Backoff(10*time.Minute))
		receipts, err := credits.SubmitAll(w.ctx, item{Key: "backoff"}, item{Key: "asked", Payload: credit{5}})
		w.must(err)
		p.start()
		for i, want := range [][2]time.Duration{{7 * time.Minute, 12 * time.Minute}, {299 * time.Minute, 300 * time.Minute}} {
			r := p.reaches(receipts[i].ID, 1)
			if delay := time.Until(r.RunAt); delay < want[0] || delay > want[1] {
				w.Errorf("%s waits %s, want %s", r.Key, delay, want)
			}
			p.retry(r.ID)
			p.reaches(r.ID, 2)
		}
	})
}

func TestNothingRunsEarly(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		earliest := time.Now().Add(400 * time.Millisecond).Truncate(time.Microsecond)
		starts := make(chan time.Time, 4)
		credits := p.handle("credit", func(_ context.Context, j *job) error {
			if j.Key != "soon" {
				return nil
			}
			starts <- time.Now()
			return errDeclined
		}, onceward.Backoff(100*time.Millisecond), onceward.MaxAttempts(3))
		far := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
		receipts, err := credits.SubmitAll(w.ctx, item{Key: "soon", RunAt: earliest},
			item{Key: "past", RunAt: time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC)}, item{Key: "far", RunAt: far})
		w.must(err)
		p.start()
		p.completes(receipts[1].ID)
		p.ends(receipts[0].ID, onceward.Failed, 3)
		for _, least := range []time.Duration{80 * time.Millisecond, 160 * time.Millisecond, 0} {
			began := <-starts
			if began.Before(earliest) {
				w.Errorf("a run began %s early", earliest.Sub(began))
			}
			earliest = began.Add(least)
		}
		w.equal("the far job", []any{p.get(receipts[2].ID).RunAt, credits.runs.of("far")}, []any{far, 0})
	})
}

func TestRetryForEndsTheRetries(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		late := p.handle("late", returning(onceward.RetryAfter(errDeclined, 2*time.Hour)), onceward.RetryFor(time.Hour))
		snoozing := p.handle("snoozing", returning(onceward.Snooze(300*time.Millisecond)), onceward.RetryFor(200*time.Millisecond))
		p.start()
		p.ends(late.submit("a"), onceward.Failed, 1)
		id := snoozing.submit("a")
		w.mentions(p.ends(id, onceward.Failed, 0).Error, "within 200ms")
		if runs := snoozing.runs.total(); runs > 1 {
			w.Errorf("%d runs, want none after the first", runs)
		}
	})
}

func TestATimeoutRevokesAHandlerThatIgnoresIt(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		release, returned := w.latch(), w.latch()
		credits := p.handle("credit", func(ctx context.Context, j *job) error {
			j.Queue(insertEffect, fmt.Sprint("attempt ", j.Attempt), 1)
			if j.Attempt == 1 {
				defer returned.open()
				release.pass()
				w.wantError(context.Cause(ctx), onceward.ErrTimeout)
				if _, err := p.live(ctx); err == nil {
					w.Error("a revoked run got a transaction")
				}
			}
			return nil
		}, onceward.Timeout(time.Second), onceward.Concurrency(1))
		p.start()
		w.mentions(p.ends(credits.submit("a"), onceward.Completed, 2).Failures, "timed out")
		release.open()
		returned.await("the first handler")
		p.stop()
		w.wantEffects("attempt 2")
	})
}

func TestTheLongestTimeoutStillCommits(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", then(func(ctx context.Context, j *job) (err error) {
			if j.Key == "live" {
				_, err = p.live(ctx)
			}
			return err
		}), onceward.Timeout(math.MaxInt64))
		p.start()
		p.completes(credits.submit("queued"), credits.submit("live"))
		w.wantEffects("queued", "live")
	})
}

func TestConcurrencyIsALimit(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		var running atomic.Int64
		full := w.latch()
		credits := p.handle("credit", then(queueing(func(*job) {
			defer running.Add(-1)
			if n := running.Add(1); n == 3 {
				full.open()
			} else if n > 3 {
				w.Errorf("%d handlers at once", n)
			}
			full.pass()
			time.Sleep(time.Millisecond)
		})), onceward.Concurrency(3))
		keys := numbered("k", 50)
		ids := credits.submitAll(keys...)
		p.start()
		p.completes(ids...)
		w.wantEffects(keys...)
	})
}
