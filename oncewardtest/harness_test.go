package oncewardtest_test

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncewardtest"
)

var errDown = errors.New("the gateway is down")

func TestARunShowsAllThatItQueued(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d database) {
		later := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
		h := oncewardtest.New(t, d.store, func(app *onceward.App) {
			child := onceward.Handle(app, "child", enterKey)
			onceward.Handle(app, "parent", func(ctx context.Context, j *job) error {
				j.Queue(enter, "1-queued")
				err := d.live(ctx, enter, "2-live")
				j.QueueOne(enter, "3-queued")
				err = errors.Join(err, d.live(ctx, enter, "4-live"))
				j.Queue(enter, "5-queued")
				j.Publish("bank", "paid", j.Payload)
				child.Queue(j, onceward.Item[int]{Key: "now", Payload: 8}, onceward.Item[int]{Key: "later", RunAt: later})
				j.SetResult("done")
				return err
			})
		})
		run := h.Run("parent", "p", 7)

		expect(t, "the run", run, `parent "p", attempt 1: completed`)
		expect(t, "statements", run.Statements, []oncewardtest.Statement{
			{SQL: enter, Args: []any{"1-queued"}}, {SQL: enter, Args: []any{"3-queued"}}, {SQL: enter, Args: []any{"5-queued"}},
		})
		expect(t, "follow-ups", run.FollowUps, []onceward.Submission{
			{Type: "child", Key: "now", Payload: []byte("8")}, {Type: "child", Key: "later", Payload: []byte("0"), RunAt: later},
		})
		expect(t, "details", strings.Split(run.Details(), "\n  ")[3:], []string{
			"statement INSERT INTO ledger VALUES ($1) [5-queued]", "event \"bank\" \"paid\" `7`",
			"follow-up child \"now\" `8`", "follow-up child \"later\" `0`", `result "done"`,
		})
		queued := onceward.Event{Exchange: "bank", RoutingKey: "paid", Body: []byte("7"), MessageID: run.Events[0].MessageID}
		expect(t, "queued events", run.Events, []onceward.Event{queued})
		queued.ContentType = "application/json"
		expect(t, "sent events", h.Events(), []onceward.Event{queued})
		expect(t, "ledger", d.ledger(t), "1-queued 2-live 3-queued 4-live 5-queued")

		expect(t, "due now", keys(h.Advance(0)), "now")
		expect(t, "due later", keys(h.Drain()), "later")
		expect(t, "clock", h.Now(), later)
	})
}

func TestARunSaysWhyItFailed(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d database) {
		handlers := map[string]func(context.Context, *job) error{
			"error":     func(context.Context, *job) error { return errDown },
			"permanent": func(context.Context, *job) error { return onceward.Permanent(errDown) },
			"snooze":    func(context.Context, *job) error { return onceward.Snooze(time.Hour) },
			"panic":     func(context.Context, *job) error { panic("oh no") },
			"timeout":   func(ctx context.Context, _ *job) error { <-ctx.Done(); return nil },
			"count":     func(_ context.Context, j *job) error { j.QueueOne(`DELETE FROM ledger WHERE entry = ''`); return nil },
			"sql":       func(_ context.Context, j *job) error { j.Queue(`DELETE FROM missing`); return nil },
			"mistake":   func(_ context.Context, j *job) error { j.Publish(strings.Repeat("x", 300), "", 1); return nil },
			"live":      func(ctx context.Context, j *job) error { return errors.Join(d.live(ctx, enter, j.Key), errDown) },
		}
		h := oncewardtest.New(t, d.store, func(app *onceward.App) {
			for name, handler := range handlers {
				timeout := map[string]time.Duration{"timeout": 200 * time.Millisecond}[name]
				onceward.Handle(app, name, func(ctx context.Context, j *job) error {
					j.Queue(enter, j.Key)
					j.Publish("bank", "paid", 1)
					return handler(ctx, j)
				}, onceward.Timeout(timeout))
			}
		})
		for _, c := range []struct {
			typ    string
			status onceward.Status
			is     error
			text   string
		}{
			{"error", onceward.Retrying, errDown, ""},
			{"permanent", onceward.Failed, errDown, ""},
			{"snooze", onceward.Pending, nil, "snoozed for 1h"},
			{"panic", onceward.Retrying, nil, "panic: oh no"},
			{"timeout", onceward.Retrying, onceward.ErrTimeout, ""},
			{"count", onceward.Retrying, nil, "affected 0 rows"},
			{"sql", onceward.Retrying, nil, "missing"},
			{"mistake", onceward.Retrying, onceward.ErrInvalid, ""},
			{"live", onceward.Retrying, errDown, ""},
		} {
			run := h.Run(c.typ, "k", 1)
			if run.Status != c.status || run.Err == nil || c.is != nil && !errors.Is(run.Err, c.is) || !strings.Contains(run.Err.Error(), c.text) {
				t.Errorf("%v, want %+v", run, c)
			}
			if len(run.Statements) == 0 || len(run.Events) != 1 {
				t.Errorf("%v shows %v and %v", run, run.Statements, run.Events)
			}
		}
		expect(t, "ledger", d.ledger(t), "")
		expect(t, "events", len(h.Events()), 0)
	})
}

func TestMessagesFollowTheAppsOwnRules(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d database) {
		h := oncewardtest.New(t, d.store, func(app *onceward.App) {
			onceward.Handle(app, "credit", enterKey, onceward.Validate(func(body []byte) error {
				if string(body) == "0" {
					return errors.New("nothing to credit")
				}
				return nil
			})).Consume(onceward.Source{Queue: "payments", Key: []string{"header:id"}, When: map[string]string{"routing_key": "in"}})
			app.Route("routed", func(m *onceward.Message) (onceward.Route, error) {
				if m.Type == "noise" {
					return onceward.Route{}, onceward.ErrIgnore
				}
				return onceward.Route{Type: "credit", Key: "routed-" + m.MessageID, Tenant: "acme"}, nil
			})
		})
		pay := func(routingKey, id, body string) {
			h.Deliver(onceward.Message{Queue: "payments", RoutingKey: routingKey, Headers: map[string]string{"id": id}, Body: []byte(body)})
		}
		pay("in", "a", "1")
		pay("in", "a", "1")  // a duplicate
		pay("in", "a", "2")  // a conflict
		pay("out", "b", "1") // no type wants it
		pay("in", "c", "0")
		h.Deliver(onceward.Message{Queue: "routed", Type: "noise"})
		h.Deliver(onceward.Message{Queue: "routed", MessageID: "d", Body: []byte("1")})

		runs := h.Drain()
		expect(t, "runs", runs, `[credit "a", attempt 1: completed credit "c", attempt 1: failed (payload rejected: nothing to credit) `+
			`credit "routed-d", attempt 1: completed]`)
		expect(t, "tenant", runs[2].Tenant, "acme")
		expect(t, "duplicates", h.Job(runs[0].ID).Duplicates, 1)
		expect(t, "ledger", d.ledger(t), "a routed-d")
		failed, err := h.App().List(t.Context(), onceward.Filter{Status: onceward.Failed})
		check(t, err)
		expect(t, "failed jobs", len(failed.Jobs), 3)
	})
}

func TestSQLSubmitsAndPublishesOnAClockThatIsBehindTheDatabases(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d database) {
		h := oncewardtest.New(t, d.store, func(app *onceward.App) { onceward.Handle(app, "credit", enterKey) }, oncewardtest.NewClock(start))
		_, err := d.db.Exec(d.produce)
		check(t, err)

		expect(t, "runs", keys(h.Drain()), "a")
		expect(t, "events", len(h.Events()), 1)
		expect(t, "clock", h.Now(), start)
	})
}

func TestPrioritiesOrderKeysAndPausesHold(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d database) {
		var step *onceward.Type[int]
		h := oncewardtest.New(t, d.store, func(app *onceward.App) {
			step = onceward.Handle(app, "step", func(_ context.Context, j *job) error {
				j.PublishEvent(onceward.Event{RoutingKey: j.Key, OrderKey: "line"})
				j.PublishEvent(onceward.Event{RoutingKey: j.Key, OrderKey: "line"})
				if j.Attempt <= j.Payload {
					return errDown
				}
				return nil
			})
			onceward.Declare[int](app, "elsewhere")
		})
		check(t, h.App().Pause(t.Context(), "step"))
		_, err := step.SubmitAll(t.Context(), onceward.Item[int]{Key: "first", OrderKey: "o", Payload: 1},
			onceward.Item[int]{Key: "second", OrderKey: "o"}, onceward.Item[int]{Key: "urgent", Priority: 1})
		check(t, err)
		elsewhere := h.Submit("elsewhere", "k", 1)
		expect(t, "while paused", keys(h.Drain()), "")

		check(t, h.App().Resume(t.Context(), "step"))
		expect(t, "runs", keys(h.Drain()), "urgent first first second")
		var sent []string
		for _, event := range h.Events() {
			sent = append(sent, event.RoutingKey)
		}
		expect(t, "events", sent, "[urgent urgent first first second second]")
		expect(t, "a declared job", h.Job(elsewhere).Status, onceward.Pending)
	})
}

func TestTheTestWaitsForAHandlerThatOutlivesItsRun(t *testing.T) {
	t.Parallel()
	returned := false
	t.Run("test", func(t *testing.T) {
		release := make(chan struct{})
		h := oncewardtest.New(t, onSQLite(t).store, func(app *onceward.App) {
			onceward.Handle(app, "deaf", func(context.Context, *job) error {
				<-release
				returned = true
				return nil
			}, onceward.Timeout(200*time.Millisecond))
		})
		expect(t, "timed out", errors.Is(h.Run("deaf", "k", 1).Err, onceward.ErrTimeout), true)
		time.AfterFunc(100*time.Millisecond, func() { close(release) })
	})
	expect(t, "the handler has returned", returned, true)
}

func TestATestOfPostgreSQLDoesNotLinkSQLite(t *testing.T) {
	t.Parallel()
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "./postgrestest", "../postgres").Output()
	check(t, err)
	if !strings.Contains(string(deps), "jackc/pgx") || strings.Contains(string(deps), "sqlite") {
		t.Errorf("the packages import:\n%s", deps)
	}
}
