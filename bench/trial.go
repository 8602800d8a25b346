package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/faultnet"
)

// A trial is one run of one contender, on tables and queues of its own.
type trial struct {
	spec
	cleanup
	bench     *bench
	contender contender
	credits   []credit
	// db is the observer's way in, which no added latency slows.
	db        *sql.DB
	channel   *amqp.Channel
	proxy     *faultnet.Proxy
	dir       string
	processes []*process
	abort     context.CancelCauseFunc
}

func (b *bench) try(ctx context.Context, r row, c contender, s settings, jobs int) (sample, error) {
	limit := time.Duration(max(1, b.scale) * float64(cmp.Or(r.limit, time.Minute)))
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the run took over %v", limit))
	defer cancel()

	t := &trial{bench: b, contender: c, abort: abort, spec: spec{
		Row: r.name, Contender: c.name, work: r.workOf(c), settings: s, Seed: rand.Uint64(), Count: jobs,
	}}
	defer t.close()
	t.credits = t.work.credits(t.Seed, jobs)
	var got sample
	err := t.openDatabase(ctx)
	if err == nil {
		got, err = r.measure(ctx, t)
	}
	if err != nil {
		if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
			err = fmt.Errorf("%w (%w)", cause, err)
		}
		return nil, err
	}
	got[jobCount] = float64(jobs)
	return got, nil
}

func (t *trial) openDatabase(ctx context.Context) (err error) {
	if t.dir, err = os.MkdirTemp(t.bench.dir, "run-"); err != nil {
		return err
	}
	t.later(func() error { return os.RemoveAll(t.dir) })
	switch {
	case t.SQLite:
		t.Database = filepath.Join(t.dir, "bench.db")
	case t.StoredKeys > 0:
		t.Database, err = t.bench.databaseWithKeys(ctx, t.StoredKeys)
	default:
		t.Database, err = t.bench.newDatabase(ctx, &t.cleanup)
	}
	if err != nil {
		return err
	}
	if t.SQLite {
		t.db, err = openSQLite(t.Database)
	} else {
		t.db, err = sql.Open("pgx", t.Database)
	}
	if err != nil {
		return err
	}
	t.later(t.db.Close)
	if t.RoundTrip > 0 {
		if t.proxy, err = faultnet.Start(t.Database); err != nil {
			return err
		}
		t.later(func() error { t.proxy.Close(); return nil })
		t.Database = t.proxy.URL()
	}
	return execAll(ctx, t.db, t.schema()...)
}

func execAll(ctx context.Context, db *sql.DB, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%.60s: %w", statement, err)
		}
	}
	return nil
}

// analyzeBacklog gives the planner what autovacuum soon would: statistics for the tables just filled.
const analyzeBacklog = `DO $$ DECLARE t regclass; BEGIN
	FOR t IN SELECT relid FROM pg_stat_user_tables WHERE pg_relation_size(relid) > 65536 AND last_analyze IS NULL LOOP
		EXECUTE format('ANALYZE %s', t);
	END LOOP; END $$`

// start has the contender's processes set themselves up, takes a checkpoint, and lets them work.
func (t *trial) start(ctx context.Context) error {
	if t.contender.program != nil {
		for range max(1, t.Processes) {
			if err := t.spawnChild(ctx); err != nil {
				return err
			}
		}
	}
	settle := []string{analyzeBacklog, "CHECKPOINT"}
	if t.SQLite {
		settle = []string{"PRAGMA wal_checkpoint(TRUNCATE)"}
	}
	if err := execAll(ctx, t.db, settle...); err != nil {
		return err
	}
	if t.proxy != nil {
		t.proxy.SetLatency(t.RoundTrip)
	}
	if t.contender.program == nil {
		return t.spawnServe(ctx)
	}
	for _, p := range t.processes {
		if _, err := fmt.Fprintln(p.input, "true"); err != nil {
			return err
		}
	}
	return nil
}

// stop ends the contender's processes gracefully.
func (t *trial) stop(ctx context.Context) (err error) {
	for _, p := range t.processes {
		err = errors.Join(err, p.stop(ctx))
	}
	return err
}

// dialect spells Onceward's table names for the trial's database.
func (t *trial) dialect(query string) string {
	if t.SQLite {
		return strings.ReplaceAll(query, "onceward.", "onceward_")
	}
	return query
}

// awaitCount polls until a query counts want. It polls seldom, to leave the cores to the contender;
// no measurement depends on when it notices.
func (t *trial) awaitCount(ctx context.Context, query string, want int) error {
	for {
		var got int
		began := time.Now()
		if err := t.db.QueryRowContext(ctx, t.dialect(query)).Scan(&got); err != nil {
			return fmt.Errorf("%s: %w", query, err)
		}
		if got == want {
			return nil
		}
		if got > want {
			return fmt.Errorf("%s gives %d, want %d", query, got, want)
		}
		pause := min(max(150*time.Millisecond, 30*time.Since(began)), 2*time.Second)
		if err := sleep(ctx, pause); err != nil {
			return fmt.Errorf("%s gives %d, want %d: %w", query, got, want, err)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
