package oncewardtest_test

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncewardtest"
)

var message = onceward.Message{Queue: "payments", MessageID: "m", Body: []byte("1")}

// TestACrashKeepsOnlyWhatWasCommitted looks at the database between the death and the restart.
func TestACrashKeepsOnlyWhatWasCommitted(t *testing.T) {
	t.Parallel()
	const (
		queued = `delivered: found "", 1 calls
before-handler: found "", 1 calls
after-handler: found "", 2 calls
before-fence: found "", 2 calls
after-fence: found "", 2 calls
before-commit: found "", 2 calls
after-commit: found "m", 1 calls, 1 duplicate
acknowledged: found "m", 1 calls
`
		live = `before-handler: found "", 1 calls
before-fence: found "", 2 calls
after-fence: found "", 2 calls
after-handler: found "", 2 calls
before-commit: found "", 2 calls
after-commit: found "m", 1 calls
`
	)
	for name, c := range map[string]struct {
		open func(*testing.T) database
		want string
	}{
		"sqlite queued": {onSQLite, queued}, "postgres queued": {onPool, queued},
		"sqlite live": {onSQLite, live}, "pgx live": {onPool, live}, "sql live": {onDB, live},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var got strings.Builder
			oncewardtest.Crashes(t, func(t *testing.T) {
				d, calls := c.open(t), 0
				var found []string
				h := oncewardtest.New(t, d.store, func(app *onceward.App) {
					found = append(found, d.ledger(t))
					onceward.Handle(app, "credit", func(ctx context.Context, j *job) error {
						if calls++; c.want == live {
							return d.live(ctx, enter, j.Key)
						}
						return enterKey(ctx, j)
					}).Consume(onceward.Source{Queue: "payments"})
				})
				if c.want == live {
					h.Submit("credit", "m", 1)
				} else {
					h.Deliver(message)
				}
				runs := h.Drain()
				expect(t, "runs", runs, `[credit "m", attempt 1: completed]`)
				expect(t, "ledger", d.ledger(t), "m")
				if len(found) == 2 {
					point, _, _ := strings.Cut(path.Base(t.Name()), "_")
					fmt.Fprintf(&got, "%s: found %q, %d calls%s\n", point, found[1], calls, strings.Repeat(", 1 duplicate", h.Job(runs[0].ID).Duplicates))
				}
			})
			expect(t, "what each crash left", got.String(), c.want)
		})
	}
}

// A message for two types, a failed attempt on the live transaction, a follow-up, an event and a tick.
func TestASoundAppSurvivesEveryCrash(t *testing.T) {
	t.Parallel()
	oncewardtest.Crashes(t, func(t *testing.T) {
		t.Parallel()
		d := onSQLite(t)
		h := oncewardtest.New(t, d.store, func(app *onceward.App) {
			source := onceward.Source{Queue: "payments", When: map[string]string{"message_id": "m"}}
			onceward.Handle(app, "audit", enterKey).Consume(source)
			notify := onceward.Handle(app, "notify", enterKey).Schedule(onceward.Schedule{Cron: "@hourly"}, 1)
			onceward.Handle(app, "credit", func(ctx context.Context, j *job) error {
				err := d.live(ctx, enter, "credit")
				j.Publish("bank", "paid", 1)
				notify.Queue(j, onceward.Item[int]{Key: "follow-up"})
				if j.Attempt == 1 {
					return onceward.RetryAfter(errors.Join(err, errDown), time.Hour)
				}
				return err
			}).Consume(source)
		}, oncewardtest.NewClock(start), oncewardtest.Schedules("notify"))
		h.Deliver(message)

		expect(t, "times", offsets(h.Drain()), "[0s 0s 30m0s 1h0m0s 1h0m0s]")
		expect(t, "ledger", d.ledger(t), "credit follow-up m notify@2020-03-01T01:00:00Z")
		expect(t, "events", len(h.Events()), 1)
	})
}

func TestRunReturnsTheSameRunAfterACrashInASubtest(t *testing.T) {
	t.Parallel()
	starts := 0
	oncewardtest.Crashes(t, func(t *testing.T) {
		t.Run("inner", func(t *testing.T) {
			h := oncewardtest.New(t, onSQLite(t).store, func(app *onceward.App) { starts++; onceward.Handle(app, "credit", enterKey) })
			run := h.Run("credit", time.Now().String(), 1) // another key each time
			expect(t, "status", run.Status, onceward.Completed)
			expect(t, "statements", len(run.Statements), 1)
		})
	})
	expect(t, "starts", starts, 1+6*2)
}

func TestASkippedTestSkipsItsCrashes(t *testing.T) {
	var check *testing.T
	t.Run("check", func(t *testing.T) {
		check = t
		oncewardtest.Crashes(t, func(t *testing.T) { t.Skip("as a test does that has no server") })
	})
	expect(t, "skipped", check.Skipped(), true)
}
