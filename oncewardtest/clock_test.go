package oncewardtest_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncewardtest"
)

var start = time.Date(2020, 3, 1, 0, 30, 0, 0, time.UTC)

const day = 24 * time.Hour

func offsets(runs []oncewardtest.Run) (offsets []time.Duration) {
	for _, r := range runs {
		offsets = append(offsets, r.At.Sub(start))
	}
	return offsets
}

func TestDrainJumpsToSnoozesAndRetriesUntilRetryForEndsThem(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d database) {
		clock := oncewardtest.NewClock(start)
		h := oncewardtest.New(t, d.store, func(app *onceward.App) {
			onceward.Handle(app, "reconcile", enterKey)
			onceward.Handle(app, "charge", func(context.Context, *job) error {
				if clock.Now().Equal(start) {
					return onceward.Snooze(time.Hour)
				}
				return onceward.RetryAfter(errDown, 10*time.Hour)
			}, onceward.RetryFor(day), onceward.OnFailure("reconcile"))
		}, clock)
		id := h.Submit("charge", "k", 1)

		expect(t, "times", offsets(h.Drain()), "[0s 1h0m0s 11h0m0s 21h0m0s 21h0m0s]")
		expect(t, "status", h.Job(id).Status, onceward.Failed)
		expect(t, "attempts", h.Job(id).Attempts, 3)
		expect(t, "ledger", d.ledger(t), id)
	})
}

func TestDrainKeepsToBackoffAndRates(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d database) {
		h := oncewardtest.New(t, d.store, func(app *onceward.App) {
			onceward.Handle(app, "failing", func(context.Context, *job) error { return errDown })
			onceward.Handle(app, "slow", enterKey, onceward.Rate(1, time.Hour), onceward.MaxRunning(1))
		})
		h.Submit("failing", "k", 1)
		runs := h.Drain()
		expect(t, "the last run", runs[len(runs)-1], `failing "k", attempt 20: failed (the gateway is down)`)
		for i, run := range runs[1:] {
			if gap, want := run.At.Sub(runs[i].At), min(time.Second<<i, time.Hour); gap < want*79/100 || gap > want*121/100 {
				t.Errorf("attempt %d came after %s, want about %s", run.Attempt, gap, want)
			}
		}

		for _, key := range []string{"a", "b", "c"} {
			h.Submit("slow", key, 1)
		}
		runs = h.Drain()
		expect(t, "runs", keys(runs), "a b c")
		expect(t, "time at that rate", runs[2].At.Sub(runs[0].At).Round(time.Second), 2*time.Hour)
	})
}

func TestTheChosenSchedulesTickAsTheClockPassesAndDoNotMoveIt(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d database) {
		h := oncewardtest.New(t, d.store, func(app *onceward.App) {
			onceward.Handle(app, "report", enterKey).Schedule(onceward.Schedule{Cron: "0 * * * *"}, 1)
			onceward.Handle(app, "remind", enterKey).Schedule(onceward.Schedule{Every: time.Second}, 1)
		}, oncewardtest.NewClock(start), oncewardtest.Schedules("report"))
		expect(t, "with only a schedule", offsets(h.Drain()), "[]")
		expect(t, "up to a tick", offsets(h.Advance(90*time.Minute)), "[30m0s 1h30m0s]")

		_, err := h.App().Submit(t.Context(), onceward.Submission{Type: "remind", Key: "k", Payload: []byte("1"), RunAt: start.Add(3 * time.Hour)})
		check(t, err)
		expect(t, "on the way to a job", keys(h.Drain()), "report@2020-03-01T03:00:00Z k")
		expect(t, "clock", h.Now(), start.Add(3*time.Hour))
	})
}

func TestRetentionFollowsTheClock(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d database) {
		h := oncewardtest.New(t, d.store, func(app *onceward.App) { onceward.Handle(app, "credit", enterKey, onceward.KeepKeys(30*day)) })
		h.Run("credit", "k", 1)
		for _, want := range []string{"k", "k k"} {
			h.Advance(20 * day)
			h.Submit("credit", "k", 1)
			h.Drain()
			expect(t, "ledger", d.ledger(t), want)
		}
	})
}

func TestEachJobRunsOnceAtItsTimeHoweverTheClockIsAdvanced(t *testing.T) {
	t.Parallel()
	types := map[string]*onceward.Type[int]{}
	h := oncewardtest.New(t, onSQLite(t).store, func(app *onceward.App) {
		types["a"], types["b"] = onceward.Handle(app, "a", enterKey), onceward.Handle(app, "b", enterKey)
	})
	minutes, submitted := rapid.SliceOfN(rapid.IntRange(0, 5), 0, 3), 0
	rapid.Check(t, func(t *rapid.T) {
		due := map[string]time.Time{}
		for _, m := range minutes.Draw(t, "delays") {
			submitted++
			item := onceward.Item[int]{Key: strconv.Itoa(submitted), RunAt: h.Now().Add(time.Duration(m) * time.Minute)}
			if _, err := types[rapid.SampledFrom([]string{"a", "b"}).Draw(t, "type")].SubmitAll(t.Context(), item); err != nil {
				t.Fatal(err)
			}
			due[item.Key] = item.RunAt
		}
		for _, m := range append(minutes.Draw(t, "advances"), 5) {
			for _, run := range h.Advance(time.Duration(m) * time.Minute) {
				if !run.At.Equal(due[run.Key]) {
					t.Fatalf("%v at %s, want %s", run, run.At, due[run.Key])
				}
				delete(due, run.Key)
			}
			for key, at := range due {
				if !at.After(h.Now()) {
					t.Fatalf("%s was due at %s, and has not run by %s", key, at, h.Now())
				}
			}
		}
	})
}
