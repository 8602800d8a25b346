package main

import (
	"context"
	"database/sql"
	"fmt"
	"time"
)

// An effect is a row of the effects table.
type effect struct {
	key             string
	account, amount int64
	at              float64
}

// finish waits for all the work, stops the contender, and returns the effects if they are right.
func (t *trial) finish(ctx context.Context) ([]effect, error) {
	if err := t.awaitWork(ctx); err != nil {
		return nil, err
	}
	return t.stopAndVerify(ctx)
}

func (t *trial) awaitWork(ctx context.Context) error {
	good := countIf(t.credits, func(c credit) bool { return !c.refused() })
	if !t.NoEffect {
		if err := t.awaitCount(ctx, `SELECT count(*) FROM effects`, good); err != nil {
			return err
		}
	}
	if t.Refusals {
		if err := t.awaitCount(ctx, t.contender.books.refused, t.Count-good); err != nil {
			return err
		}
	}
	if t.StoredKeys > 0 { // The jobs table holds more than this run's.
		return nil
	}
	return t.awaitCount(ctx, t.contender.books.completed, good)
}

// ackTime lets the last acknowledgements out before a contender is told to stop.
const ackTime = 50 * time.Millisecond

func (t *trial) stopAndVerify(ctx context.Context) ([]effect, error) {
	if err := sleep(ctx, ackTime); err != nil {
		return nil, err
	}
	if err := t.stop(ctx); err != nil {
		return nil, err
	}
	if t.Queue != "" {
		if err := t.checkQueueEmpty(ctx); err != nil {
			return nil, err
		}
	}
	effects, err := collect(ctx, t.db, `SELECT key, account, amount, at FROM effects`, func(e *effect) []any {
		return []any{&e.key, &e.account, &e.amount, &e.at}
	})
	if err != nil {
		return nil, err
	}
	if t.NoEffect {
		return effects, checkEffects(nil, effects)
	}
	if err := checkEffects(t.credits, effects); err != nil || t.Accounts == 0 {
		return effects, err
	}
	balances, err := collect(ctx, t.db, `SELECT balance FROM accounts ORDER BY id`, func(b *int64) []any { return []any{b} })
	if err != nil {
		return nil, err
	}
	return effects, checkBalances(effects, balances)
}

// checkEffects demands one matching effect for each credit that is not refused, and no other.
func checkEffects(credits []credit, effects []effect) error {
	missing := make(map[string]*credit, len(credits))
	for i, c := range credits {
		if !c.refused() {
			missing[c.Key] = &credits[i]
		}
	}
	for _, e := range effects {
		c := missing[e.key]
		if c == nil {
			return fmt.Errorf("key %s has a second effect, or one that nobody asked for", e.key)
		}
		if c.Account != e.account || c.Amount != e.amount {
			return fmt.Errorf("key %s credited %d to account %d, want %d to %d", e.key, e.amount, e.account, c.Amount, c.Account)
		}
		delete(missing, e.key)
	}
	if len(missing) > 0 {
		return fmt.Errorf("%d keys have no effect", len(missing))
	}
	return nil
}

// checkBalances takes the balances by account id.
func checkBalances(effects []effect, balances []int64) error {
	want := make([]int64, len(balances))
	for _, e := range effects {
		want[e.account] += e.amount
	}
	for id, balance := range balances {
		if balance != want[id] {
			return fmt.Errorf("account %d holds %d, want %d", id, balance, want[id])
		}
	}
	return nil
}

// collect reads a query's rows, each into the fields of a T.
func collect[T any](ctx context.Context, db *sql.DB, query string, fields func(*T) []any) (all []T, err error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var item T
		if err := rows.Scan(fields(&item)...); err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, rows.Err()
}

func countIf(credits []credit, test func(credit) bool) (n int) {
	for _, c := range credits {
		if test(c) {
			n++
		}
	}
	return n
}

// rates measures effects by their stamps, as jobs a second. There may be more jobs than effects.
func rates(effects []effect, jobs int) sample {
	stamps := make([]float64, len(effects))
	for i, e := range effects {
		stamps[i] = e.at
	}
	return curveOf(stamps).sample(jobs)
}
