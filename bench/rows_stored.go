package main

import "context"

// storedRows work off jobs that are in the database when the run begins. There is no broker.
func storedRows() []row {
	return []row{
		{
			name: "stored/effect", title: "Stored jobs with an effect, PostgreSQL",
			measure: measureStored, figures: faster(10, 25),
			contenders: []contender{
				library(oncewardStored, 25_000),
				riverWith(riverPostgres, 2600, workers(16, 1024), poolSize, interval),
				dbosQueue(1900),
			},
		},
		{
			name: "stored/nothing", title: "Stored jobs that do nothing, PostgreSQL",
			work: work{NoEffect: true}, measure: measureNothing, figures: faster(2.5, 4),
			contenders: []contender{library(oncewardStored, 35_000), riverWith(riverPostgres, 18_000, workers(250, 8000), interval)},
		},
		{
			name: "stored/ordered", title: "Stored jobs over 1,000 order keys, PostgreSQL",
			work: work{OrderKeys: 1000}, measure: measureStored, figures: faster(0.5, 0),
			contenders: []contender{
				library(oncewardStored, 15_000),
				library(oncewardStored, 25_000).baseline("Onceward, no order", func(w *work) { w.OrderKeys = 0 }),
			},
		},
		{
			name: "stored/sqlite", title: "Stored jobs with an effect, SQLite",
			work: work{SQLite: true}, measure: measureStored, figures: faster(3, 10),
			contenders: []contender{library(oncewardStored, 12_000), riverWith(riverSQLite, 1500, workers(16, 1024), interval)},
		},
	}
}

func measureStored(ctx context.Context, t *trial) (sample, error) {
	if err := t.start(ctx); err != nil {
		return nil, err
	}
	effects, err := t.finish(ctx)
	if err != nil {
		return nil, err
	}
	return rates(effects, t.Count), nil
}

// measureNothing has no effects to go by. A peer reports its own completions; Onceward's
// finished_at is written by the transaction that completes the job.
func measureNothing(ctx context.Context, t *trial) (got sample, err error) {
	if err := t.start(ctx); err != nil {
		return nil, err
	}
	if !t.contender.ours {
		if got, err = t.processes[0].receive(); err != nil {
			return nil, err
		}
	}
	if _, err := t.finish(ctx); err != nil || got != nil {
		return got, err
	}
	stamps, err := collect(ctx, t.db, `SELECT date_part('epoch', finished_at) FROM onceward.jobs`, func(at *float64) []any { return []any{at} })
	if err != nil {
		return nil, err
	}
	return curveOf(stamps).sample(t.Count), nil
}
