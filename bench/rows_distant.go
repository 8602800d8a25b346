package main

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// distantRows repeat the main rows through a proxy that delays each reply from PostgreSQL.
func distantRows() (rows []row) {
	for _, r := range slices.Concat(queueRows(), storedRows()) {
		if !slices.Contains([]string{"queue/insert", "queue/balance-10000", "live/postgres", "stored/effect"}, r.name) {
			continue
		}
		r.name, r.title, r.figures = "1ms/"+r.name, r.title+", 1 ms added to each round trip", faster(0, 0)
		r.work.RoundTrip, r.measure = time.Millisecond, withRoundTrip(r.measure)
		// These two would only repeat what the library and the tuned consumer show.
		r.contenders = slices.DeleteFunc(r.contenders, func(c contender) bool { return c.program == nil || c.fixed.Pool > 0 })
		for i := range r.contenders {
			r.contenders[i].guess *= 0.7
		}
		rows = append(rows, r)
	}
	return rows
}

// withRoundTrip records what a round trip really takes, since the proxy's timers can run late.
func withRoundTrip(measure func(context.Context, *trial) (sample, error)) func(context.Context, *trial) (sample, error) {
	return func(ctx context.Context, t *trial) (sample, error) {
		got, err := measure(ctx, t)
		if err != nil {
			return nil, err
		}
		conn, err := pgx.Connect(ctx, t.Database)
		if err != nil {
			return nil, err
		}
		defer conn.Close(ctx)
		trips := make([]float64, 9)
		for i := range trips {
			began := time.Now()
			if err := conn.Ping(ctx); err != nil {
				return nil, err
			}
			trips[i] = 1000 * time.Since(began).Seconds()
		}
		got["round trip in ms"] = summarize(trips).median
		return got, nil
	}
}
