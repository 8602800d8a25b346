package main

import (
	"context"
	"database/sql"
	"slices"
	"time"
)

// cliffRows are the kinds of work that could undo the gain from sharing commits.
func cliffRows() []row {
	against := func(name, title string, w work, must, guess float64, peer contender) row {
		return row{name: "cliff/" + name, title: title, work: w, measure: measureQueue, figures: faster(must, 0),
			contenders: []contender{library(oncewardConsume, guess), peer}}
	}
	return []row{
		against("duplicates", "Half the messages are duplicates", work{Duplicates: true}, 3, 20_000, handWritten(4000)),
		against("refusals", "10% of statements are refused", work{Refusals: true}, 3, 20_000, handWritten(6000)),
		against("slow-statements", "2 ms statements", work{SlowInsert: true}, 1, 6000, handWritten(5000)),
		against("slow-shared", "2 ms statements, then an update of one of 10 rows",
			work{SlowInsert: true, Accounts: 10}, 1, 3500, handWritten(3500)),
		against("slow-handlers", "50 ms handlers", work{HandlerTime: 50 * time.Millisecond}, 1, 9000,
			handWritten(6000).tuning(workers(128, 2048), poolSize, prefetch(1, 16))),
		against("tenants", "1,000 tenants", work{Tenants: 1000}, 1, 7000, handWritten(7000)),
		against("large", "256 KiB payloads", work{NoteBytes: 256 << 10}, 1, 500, handWritten(500)),
		{
			name: "slow/held-row", title: "Other work while the application holds a row that 1% of jobs need",
			work: work{Accounts: 10_000, HeldRow: true}, measure: measureHeld, figures: faster(0, 0), rounds: 3, seconds: 2, limit: 2 * time.Minute,
			contenders: []contender{
				library(oncewardConsume, 12_000),
				library(oncewardConsume, 25_000).baseline("Onceward, nothing held", func(w *work) { w.HeldRow = false }),
			},
		},
		{
			name: "slow/old-snapshot", title: "Stored jobs while an old snapshot stays open",
			work: work{OldSnapshot: true}, measure: measureSnapshot, figures: faster(0, 0), rounds: 3, seconds: 3,
			contenders: []contender{
				library(oncewardStored, 20_000),
				library(oncewardStored, 25_000).baseline("Onceward, no snapshot", func(w *work) { w.OldSnapshot = false }),
			},
		},
	}
}

// hold runs a statement in a transaction that stays open until it is released or the trial ends.
func (t *trial) hold(ctx context.Context, statement string) (release func() error, err error) {
	tx, err := t.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return nil, err
	}
	t.later(func() error { _ = tx.Rollback(); return nil }) // it may have been released
	_, err = tx.ExecContext(ctx, statement)
	return tx.Rollback, err
}

// measureHeld keeps the row until all other jobs are done. Then those that waited must finish too.
func measureHeld(ctx context.Context, t *trial) (sample, error) {
	if !t.HeldRow {
		return measureQueue(ctx, t)
	}
	release, err := t.hold(ctx, `SELECT FROM accounts WHERE id = 0 FOR UPDATE`)
	if err != nil {
		return nil, err
	}
	if _, err := t.startOnBacklog(ctx); err != nil {
		return nil, err
	}
	others := countIf(t.credits, func(c credit) bool { return c.Account != heldAccount })
	if err := t.awaitCount(ctx, `SELECT count(*) FROM effects`, others); err != nil {
		return nil, err
	}
	if err := release(); err != nil {
		return nil, err
	}
	effects, err := t.finish(ctx)
	if err != nil {
		return nil, err
	}
	return rates(slices.DeleteFunc(effects, func(e effect) bool { return e.account == heldAccount }), others), nil
}

func measureSnapshot(ctx context.Context, t *trial) (sample, error) {
	if t.OldSnapshot {
		if _, err := t.hold(ctx, `SELECT FROM accounts`); err != nil {
			return nil, err
		}
	}
	return measureStored(ctx, t)
}
