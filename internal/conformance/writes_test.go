package conformance_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward"
)

// scenario is a job's handler, and a phrase of the failure that it must meet, if any.
type scenario struct {
	handler handler
	failure string
}

// queueing is a handler that only queues.
func queueing(f func(*job)) handler {
	return func(_ context.Context, j *job) error { f(j); return nil }
}

func statement(query string, args ...any) handler {
	return queueing(func(j *job) { j.Queue(query, args...) })
}

// play gives each scenario one attempt, after queueing its effect. Those that fail must leave none.
func (p *process) play(scenarios map[string]scenario) {
	p.w.Helper()
	credits := p.handle("credit", func(ctx context.Context, j *job) error {
		_ = apply(ctx, j)
		return scenarios[j.Key].handler(ctx, j)
	}, onceward.MaxAttempts(1))
	p.start()
	var completed []string
	for _, key := range slices.Sorted(maps.Keys(scenarios)) {
		if id, failure := credits.submit(key), scenarios[key].failure; failure == "" {
			p.completes(id)
			completed = append(completed, key)
		} else {
			p.w.mentions(key+": "+p.ends(id, onceward.Failed, 1).Error, failure)
		}
		p.w.equal("runs of "+key, credits.runs.of(key), 1)
	}
	p.w.wantEffects(completed...)
}

func TestQueuedWritesRunInOrderAndOnlyAtTheCommit(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		p.play(map[string]scenario{"a": {handler: func(ctx context.Context, j *job) error {
			j.QueueOne("UPDATE accounts SET balance = balance + $2 WHERE id = $1", 1, 5)
			j.QueueOne("UPDATE accounts SET balance = balance * 3 + $1 WHERE id = $1; -- triple", 1)
			// A handler holds no lock and no transaction: the application can write, and nothing has run.
			_, err := w.db.ExecContext(ctx, "UPDATE accounts SET balance = 2 WHERE id = 1")
			var effects int
			err = errors.Join(err, p.read(ctx, "SELECT count(*) FROM effects").Scan(&effects))
			w.equal("effects so far", effects, 0)
			return err
		}}})
		w.equal("balance", w.balance(1), (2+5)*3+1)
	})
}

func TestRowCountsAreExact(t *testing.T) {
	exactly := func(rows int, query string) handler {
		return queueing(func(j *job) { j.QueueExactly(rows, query) })
	}
	each(t, func(w *world) {
		const raise = "UPDATE accounts SET balance = balance + 1 "
		w.open().play(map[string]scenario{
			"one":            {exactly(1, raise+"WHERE id = 1"), ""},
			"two":            {exactly(2, raise), ""},
			"none":           {exactly(0, raise+"WHERE id = 3"), ""},
			"too few":        {exactly(1, raise+"WHERE id = 3"), "affected 0 rows"},
			"too many":       {exactly(1, raise), "affected 2 rows"},
			"returning":      {exactly(2, raise+"RETURNING id"), ""},
			"select":         {exactly(2, "SELECT id FROM accounts"), ""},
			"empty select":   {exactly(1, "SELECT id FROM accounts WHERE id = 3"), "affected 0 rows"},
			"with":           {exactly(1, "WITH a AS (SELECT 1 AS id) "+raise+"WHERE id IN (SELECT id FROM a)"), ""},
			"ignored insert": {exactly(1, "INSERT INTO accounts VALUES (1, 0) ON CONFLICT DO NOTHING"), "affected 0 rows"},
			"no row at all":  {exactly(1, "DROP TABLE IF EXISTS absent"), "affected 0 rows"},
			"negative":       {exactly(-1, raise), "cannot affect"},
		})
		w.equal("balances", []int{w.balance(1), w.balance(2)}, []int{4, 2})
	})
}

func TestArgumentsAreCapturedWhenQueued(t *testing.T) {
	each(t, func(w *world) {
		w.exec("CREATE TABLE kept (raw " + w.pick("blob", "bytea") + ", empty " + w.pick("blob", "bytea") + " NOT NULL, n bigint, s text, absent text)")
		w.open().play(map[string]scenario{"a": {handler: queueing(func(j *job) {
			raw, n, s := []byte("raw"), 1, &sql.NullString{String: "valuer", Valid: true}
			args := []any{raw, []byte{}, &n, s, (*sql.NullString)(nil)}
			j.Queue("INSERT INTO kept VALUES ($1, $2, $3, $4, $5)", args...)
			raw[0], n, s.String, args[4] = 'X', 2, "changed", "changed"
			if w.postgres() {
				ids, doc := []int64{1}, map[string]int{"amount": 9}
				j.QueueOne("UPDATE accounts SET balance = ($2::jsonb->>'amount')::int WHERE id = ANY($1)", ids, doc)
				ids[0], doc["amount"] = 2, 0
			}
		})}})
		var raw, s string
		var n int
		w.must(w.db.QueryRow("SELECT raw, n, s FROM kept WHERE absent IS NULL").Scan(&raw, &n, &s))
		w.equal("values", []any{raw, n, s}, []any{"raw", 1, "valuer"})
		if w.postgres() {
			w.equal("balance", w.balance(1), 9)
		}
	})
}

func TestAMistakenCallFailsTheAttempt(t *testing.T) {
	each(t, func(w *world) {
		loop := map[string]any{}
		loop["loop"] = loop
		scenarios := map[string]scenario{
			"empty":         {statement(" -- nothing"), "is empty"},
			"several":       {statement("SELECT 1; SELECT 2"), "more than one"},
			"few arguments": {statement(insertEffect, "x"), "argument"},
			"cycle":         {statement(insertEffect, "x", loop), "refers to itself"},
			"result":        {queueing(func(j *job) { j.SetResult(make(chan int)) }), "cannot store the result"},
			"huge result":   {queueing(func(j *job) { j.SetResult(strings.Repeat("x", 1<<20)) }), "the limit is"},
			"event":         {queueing(func(j *job) { j.Publish("events", strings.Repeat("k", 256), 1) }), "cannot publish"},
			"sound":         {statement("SELECT 'COMMIT; SET x = 1'"), ""},
		}
		for i, query := range append(transactionControl, "SAVEPOINT a", w.pick("PRAGMA foreign_keys = off", "SET search_path = public"),
			w.pick("ATTACH ':memory:' AS other", "SELECT set_config('work_mem', '1MB', false)")) {
			scenarios[fmt.Sprint("control ", i)] = scenario{statement(query), "not allowed"}
		}
		w.open().play(scenarios)
	})
}

var transactionControl = []string{"COMMIT", "/* now */ commit;", "END", "ROLLBACK", "BEGIN", "SELECT 1; COMMIT"}

func TestExtraArgumentsAreRefused(t *testing.T) {
	each(t, func(w *world) {
		// The forgotten "WHERE id = $2" would credit every account.
		w.open().play(map[string]scenario{"a": {statement("UPDATE accounts SET balance = balance + $1", 100, 1), "argument"}})
	})
}

func TestResultsAndEventsCommitWithTheJob(t *testing.T) {
	each(t, func(w *world) {
		p, credits, broker := w.consuming(settings{}, func(_ context.Context, j *job) error {
			result := map[string]int{"attempt": j.Attempt}
			j.SetResult("replaced")
			j.SetResult(result)
			j.Publish("events", "credited", result)
			if result["attempt"] = 0; j.Attempt == 1 {
				j.QueueOne("DELETE FROM effects")
			}
			return nil
		})
		p.start()
		w.equal("result", string(p.ends(credits.submit("a"), onceward.Completed, 2).Result), `{"attempt":2}`)
		w.eventually("an empty outbox", func() bool { return w.count("outbox") == 0 })
		if events := broker.published("events"); len(events) != 1 || string(events[0].Body) != `{"attempt":2}` {
			w.Errorf("published %+v", events)
		}
	})
}

func TestAJobIsUselessAfterItsHandlerReturns(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		leaked := make(chan *job, 1)
		p.play(map[string]scenario{"a": {handler: queueing(func(j *job) { leaked <- j })}})
		(<-leaked).Queue(insertEffect, "late", 1)
		p.stop()
		w.wantEffects("a")
		w.mentions(p.log, "after its handler returned")
	})
}

func TestWritesSurviveAChangeOfSchema(t *testing.T) {
	each(t, func(w *world) {
		p := w.open(settings{conns: 1})
		credits := p.handle("credit", then(queueing(func(j *job) { j.QueueOne("SELECT * FROM accounts WHERE id = $1", 1) })))
		p.start()
		p.completes(credits.submit("before"))
		w.exec("ALTER TABLE accounts ADD COLUMN note text")
		p.completes(credits.submit("after"))
		w.wantEffects("before", "after")
	})
}

func TestAHandlerMayBuildItsSQL(t *testing.T) {
	on(t, func(w *world) {
		const statements = 520 // more than a connection keeps prepared
		p := w.open(settings{conns: 1})
		credits := p.handle("credit", queueing(func(j *job) {
			for i := range statements {
				j.Queue(fmt.Sprintf("UPDATE accounts SET balance = balance + 1 WHERE id = 1 AND %d >= 0", i))
			}
		}))
		p.start()
		p.completes(credits.submit("a"))
		w.equal("balance", w.balance(1), statements)
	}, onSQLite, onPool)
}

type fragileDocument struct{ amount *int }

func (d fragileDocument) MarshalJSON() ([]byte, error) { return json.Marshal(*d.amount) }

func TestAnArgumentThatPanicsFailsOnlyItsJob(t *testing.T) {
	eachPostgres(t, func(w *world) {
		w.open().play(map[string]scenario{
			"fragile": {statement("SELECT $1::jsonb", fragileDocument{}), "panic"},
			"sound":   {handler: statement("SELECT $1::jsonb", fragileDocument{new(1)})},
		})
	})
}
