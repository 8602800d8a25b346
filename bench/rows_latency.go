package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

const latencyGap = time.Second / 200

func latencyRows() []row {
	return []row{{
		name: "latency/queue", title: "Publish to commit at 200 messages/s", measure: measureLatency, count: 1200,
		figures: []figure{{Name: "p99", Unit: " ms", Must: 1.5, Aim: 1, Lower: true}, {Name: "p50", Unit: " ms", Lower: true}},
		// At this rate one message is in flight, and the fewest connections are the warmest.
		contenders: []contender{
			library(oncewardConsume, 0),
			handWritten(0).pinned("hand-written", settings{Workers: 4, Pool: 4, Prefetch: 16}),
		},
	}}
}

// PostgreSQL sends a notification only once its transaction has committed.
var announceEffects = []string{
	`CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_notify('effects', NEW.key); RETURN NULL; END $$`,
	`CREATE TRIGGER announce AFTER INSERT ON effects FOR EACH ROW EXECUTE FUNCTION announce()`,
}

// measureLatency publishes on a schedule, whatever has been answered, and drops the first tenth.
func measureLatency(ctx context.Context, t *trial) (sample, error) {
	if err := execAll(ctx, t.db, announceEffects...); err != nil {
		return nil, err
	}
	if err := t.startIdle(ctx); err != nil {
		return nil, err
	}
	listener, err := pgx.Connect(ctx, t.Database)
	if err != nil {
		return nil, err
	}
	defer listener.Close(ctx)
	if _, err := listener.Exec(ctx, "LISTEN effects"); err != nil {
		return nil, err
	}

	sent, committed := map[string]time.Time{}, map[string]time.Time{}
	both, running := errgroup.WithContext(ctx)
	both.Go(func() error { return t.publishSteadily(running, sent) })
	both.Go(func() error {
		for len(committed) < t.Count {
			notification, err := listener.WaitForNotification(running)
			if err != nil {
				return err
			}
			committed[notification.Payload] = time.Now()
		}
		return nil
	})
	if err := both.Wait(); err != nil {
		return nil, err
	}
	var delays []float64
	for _, c := range t.credits[t.Count/10:] {
		delays = append(delays, 1000*committed[c.Key].Sub(sent[c.Key]).Seconds())
	}
	_, err = t.finish(ctx)
	return sample{"p50": percentile(delays, 50), "p99": percentile(delays, 99)}, err
}

func (t *trial) publishSteadily(ctx context.Context, sent map[string]time.Time) error {
	began := time.Now()
	for i, c := range t.credits {
		if err := sleep(ctx, time.Until(began.Add(time.Duration(i)*latencyGap))); err != nil {
			return err
		}
		sent[c.Key] = time.Now()
		if _, err := t.publish(c); err != nil {
			return err
		}
	}
	return nil
}

// startIdle returns when the contender has subscribed to an empty queue.
func (t *trial) startIdle(ctx context.Context) error {
	if err := t.openQueue(); err != nil {
		return err
	}
	if err := t.start(ctx); err != nil {
		return err
	}
	return t.awaitConsumer(ctx)
}
