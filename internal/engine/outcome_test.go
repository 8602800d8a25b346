package engine

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"
)

var errDeclined = errors.New("declined")

func durations(least, most time.Duration) *rapid.Generator[time.Duration] {
	return rapid.Map(rapid.Int64Range(int64(least), int64(most)), func(n int64) time.Duration { return time.Duration(n) })
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := (&Kind{Backoff: durations(time.Microsecond, math.MaxInt64).Draw(t, "first")}).withDefaults().Backoff
		n := rapid.Int64Min(1).Draw(t, "failures")
		limit := float64(max(first, maxBackoff))
		want := min(float64(first)*math.Pow(2, float64(n-1)), limit)
		if got := float64(backoff(first, maxBackoff, n)); got < 0.79*want || got > min(1.21*want, limit) {
			t.Fatalf("got %s, want about %s", time.Duration(got), time.Duration(want))
		}
	})
}

func TestBackoffHasJitter(t *testing.T) {
	for _, failures := range []int64{1, 100} {
		delays := map[time.Duration]bool{}
		for range 200 {
			delays[backoff(time.Second, maxBackoff, failures)] = true
		}
		if len(delays) < 20 {
			t.Errorf("only %d different delays after %d failures", len(delays), failures)
		}
	}
}

func TestOnlyFailuresSpendAttempts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		budget := rapid.IntRange(1, 6).Draw(t, "budget")
		j := &job{kind: (&Kind{MaxAttempts: budget}).withDefaults(), since: now()}
		for failures := 0; failures < budget; {
			before := now()
			var o outcome
			switch rapid.SampledFrom([]string{"failure", "snooze", "deferral", "crash"}).Draw(t, "event") {
			case "failure":
				o, failures = j.failure(now(), errDeclined), failures+1
			case "snooze":
				o = j.failure(now(), fmt.Errorf("wrapped: %w", &Verdict{Delay: durations(math.MinInt64, math.MaxInt64).Draw(t, "delay")}))
			case "deferral":
				o = j.deferral(now())
			case "crash":
				o = j.crash(now(), errDeclined)
			}
			want := Retrying
			switch failures {
			case 0:
				want = Pending
			case budget:
				want = Failed
			}
			if o.status != want || o.attempts != int64(failures) || o.since != j.since || o.due < before {
				t.Fatalf("after %d failures of %d: %+v", failures, budget, o)
			}
			j.tally = o.tally
		}
	})
}

func TestVerdicts(t *testing.T) {
	after := func(err error, d time.Duration) error { return &Verdict{Err: err, Delay: d} }
	for name, c := range map[string]struct {
		err    error
		status Status
		delay  time.Duration
	}{
		"permanent":             {Permanent(errDeclined), Failed, 0},
		"permanent, joined":     {errors.Join(errDeclined, Permanent(errDeclined)), Failed, 0},
		"permanent and delayed": {after(Permanent(errDeclined), time.Minute), Failed, 0},
		"delayed":               {after(errDeclined, 2*time.Hour), Retrying, 2 * time.Hour},
		"delayed below backoff": {after(errDeclined, -time.Hour), Retrying, 700 * time.Millisecond},
		"delayed past RetryFor": {after(errDeclined, 4*time.Hour), Failed, 0},
	} {
		j := &job{kind: (&Kind{RetryFor: 3 * time.Hour}).withDefaults(), since: now()}
		if o := j.failure(now(), c.err); o.status != c.status || o.attempts != 1 || o.reason == "" || c.delay > 0 && o.due.sub(j.since) < c.delay {
			t.Errorf("%s: %+v", name, o)
		}
	}
}

func TestCrashesInARowMakeAJobUnfit(t *testing.T) {
	j := &job{kind: new(Kind).withDefaults(), since: now()}
	for range suspectAt + 1 + loneCrashes { // one is among a few other suspects
		if reason := j.unfit(now()); reason != "" {
			t.Fatalf("unfit after %d crashes: %s", j.crashes, reason)
		}
		j.tally = j.crash(now(), errDeclined).tally
	}
	if j.unfit(now()) == "" {
		t.Errorf("fit after %d crashes", j.crashes)
	}
	if j.tally = j.failure(now(), errDeclined).tally; j.unfit(now()) != "" {
		t.Error("a run that ended did not clear the crashes")
	}
}

func TestAnyErrorCanBeStored(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		raw := strings.Repeat(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")), rapid.IntRange(0, 5000).Draw(t, "times"))
		if text := errorText(errors.New(raw)); text == "" || len(text) > 4*maxErrorText || !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			t.Fatalf("%d bytes: %.100q", len(text), text)
		}
	})
}

func now() Instant { return Instant(time.Now().UnixMicro()) }
