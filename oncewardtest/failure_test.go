package oncewardtest_test

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncewardtest"
)

// The boundaries after which a handler that has done its work runs again.
const repeating = "after-handler_% before-fence_% after-fence_% before-commit_%"

// failures are tests that must fail, so each runs in a process of its own.
var failures = map[string]struct {
	test func(*testing.T)
	// says is in the output, and subtests are all those that fail.
	says, subtests string
	// only is a pattern for the subtests to run.
	only string
}{
	"a write outside the transaction": {
		says: "ledger: got m m, want m", subtests: strings.ReplaceAll(repeating, "%", "credit_m"),
		test: crashing(func(t *testing.T) {
			d := onSQLite(t)
			h := harnessOf(t, d, func(ctx context.Context, j *job) error {
				_, err := d.db.ExecContext(ctx, enter, j.Key)
				return err
			})
			h.Deliver(message)
			h.Drain()
			expect(t, "ledger", d.ledger(t), "m")
		}),
	},
	"a follow-up that calls out without its id": {
		says: "charges: got 2, want 1", subtests: strings.ReplaceAll(repeating, "%", "charge_c"),
		test: crashing(func(t *testing.T) {
			charges := map[string]bool{}
			h := oncewardtest.New(t, onSQLite(t).store, func(app *onceward.App) {
				charge := onceward.Handle(app, "charge", func(context.Context, *job) error { charges[rand.Text()] = true; return nil })
				onceward.Handle(app, "order", func(_ context.Context, j *job) error { charge.Queue(j, onceward.Item[int]{Key: "c"}); return nil })
			})
			h.Submit("order", "o", 1)
			h.Drain()
			expect(t, "charges", len(charges), 1)
		}),
	},
	"a routing function that makes keys up": {
		says: "runs: got 2, want 1", subtests: `after-commit_credit_\w+`,
		test: crashing(func(t *testing.T) {
			h := oncewardtest.New(t, onSQLite(t).store, func(app *onceward.App) {
				onceward.Handle(app, "credit", enterKey)
				app.Route("payments", func(*onceward.Message) (onceward.Route, error) {
					return onceward.Route{Type: "credit", Key: rand.Text()}, nil
				})
			})
			h.Deliver(message)
			expect(t, "runs", len(h.Drain()), 1)
		}),
	},
	"a database that repetitions share": {
		says: "must make its database and its fakes afresh", subtests: `before-handler_credit_k .* after-commit_credit_k`,
		test: func(t *testing.T) {
			d := onSQLite(t)
			oncewardtest.Crashes(t, func(t *testing.T) {
				h := harnessOf(t, d, enterKey)
				h.Submit("credit", "k", 1)
				h.Drain()
			})
		},
	},
	"a test that fails with no crash": {says: "broken", subtests: "no-crash test", test: crashing(func(t *testing.T) { t.Error("broken") })},
	"a test with no job":              {says: "nowhere to crash", test: crashing(func(*testing.T) {})},
	"a filter without the rehearsal":  {says: `must select "no-crash"`, only: "/after-commit", test: crashing(func(*testing.T) {})},
	"a job that never ends": {
		says: `after 10 steps and 9m0s on the clock: 10 for job type "credit" The latest run: credit "k", attempt 1: pending (snoozed for 1m0s)`,
		test: func(t *testing.T) {
			h := harnessOf(t, onSQLite(t), func(context.Context, *job) error { return onceward.Snooze(time.Minute) }, oncewardtest.MaxSteps(10))
			h.Submit("credit", "k", 1)
			h.Drain()
		},
	},
	"a schedule with too many ticks": {
		says: `5 for job type "poll" 5 for schedule "poll"`,
		test: func(t *testing.T) {
			oncewardtest.New(t, onSQLite(t).store, func(app *onceward.App) {
				onceward.Handle(app, "poll", enterKey).Schedule(onceward.Schedule{Every: time.Second}, 1)
			}, oncewardtest.Schedules("poll"), oncewardtest.MaxSteps(10)).Advance(day)
		},
	},
	"a schedule that is not there": {
		says: `job type "credit" has no schedule`,
		test: func(t *testing.T) { harnessOf(t, onSQLite(t), enterKey, oncewardtest.Schedules("credit")) },
	},
	"a handler that never returns": {
		says: "a handler is still running 1ms after its context ended",
		test: func(t *testing.T) {
			oncewardtest.New(t, onSQLite(t).store, func(app *onceward.App) {
				onceward.Handle(app, "stuck", func(context.Context, *job) error { select {} }, onceward.Timeout(200*time.Millisecond))
			}, oncewardtest.Config(onceward.Config{ShutdownGrace: time.Millisecond})).Run("stuck", "k", 1)
		},
	},
	"a mistake in the setup": {
		says: `starting the App: job type "credit" has a negative setting`,
		test: func(t *testing.T) {
			oncewardtest.New(t, onSQLite(t).store, func(app *onceward.App) { onceward.Handle(app, "credit", enterKey, onceward.MaxAttempts(-1)) })
		},
	},
	"a queue that is not consumed": {
		says: `does not consume queue "paymants": it has ["payments"]`,
		test: func(t *testing.T) {
			h := harnessOf(t, onSQLite(t), enterKey)
			h.Deliver(onceward.Message{Queue: "paymants"})
			h.Drain()
		},
	},
	"a key that is run twice": {
		says: `credit "k" did not run, and is completed`,
		test: func(t *testing.T) {
			h := harnessOf(t, onSQLite(t), enterKey)
			h.Run("credit", "k", 1)
			h.Run("credit", "k", 1)
		},
	},
	"a clock that goes back": {says: "cannot go back", test: func(t *testing.T) { harnessOf(t, onSQLite(t), enterKey).Advance(-1) }},
	"a clock with no time": {
		says: "cannot start at",
		test: func(t *testing.T) { harnessOf(t, onSQLite(t), enterKey, oncewardtest.NewClock(time.Time{})) },
	},
}

func crashing(test func(*testing.T)) func(*testing.T) {
	return func(t *testing.T) { oncewardtest.Crashes(t, test) }
}

func harnessOf(t *testing.T, d database, handler func(context.Context, *job) error, options ...oncewardtest.Option) *oncewardtest.Harness {
	return oncewardtest.New(t, d.store, func(app *onceward.App) {
		onceward.Handle(app, "credit", handler).Consume(onceward.Source{Queue: "payments"})
	}, options...)
}

var failedSubtest = regexp.MustCompile(`--- FAIL: TestWhatMustFail/(?:\S+/)?(\S+)`)

func TestWhatMustFail(t *testing.T) {
	const variable = "ONCEWARDTEST_FAILURE"
	if name := os.Getenv(variable); name != "" {
		failures[name].test(t)
		return
	}
	t.Parallel()
	for name, f := range failures {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestWhatMustFail$"+f.only)
			child.Env = append(os.Environ(), variable+"="+name)
			output, err := child.CombinedOutput()
			text := strings.Join(strings.Fields(string(output)), " ")
			var failed []string
			for _, match := range failedSubtest.FindAllStringSubmatch(text, -1) {
				failed = append(failed, match[1])
			}
			if err == nil || !strings.Contains(text, f.says) || strings.Contains(text, "DATA RACE") ||
				!regexp.MustCompile("^"+f.subtests+"$").MatchString(strings.Join(failed, " ")) {
				t.Errorf("want a failure of %q that says %q, got %v:\n%s", f.subtests, f.says, err, output)
			}
		})
	}
}
