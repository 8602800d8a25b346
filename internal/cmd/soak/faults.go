package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/onceward/onceward/internal/faultnet"
)

type fault struct {
	name   string
	inject func() error
}

// injectFaults takes the faults in turn, with a calm before each. A run of twenty minutes has about
// ten of each, and a short run has shorter ones.
func (s *soak) injectFaults(p pacer) error {
	calm := min(12*time.Second, s.duration/20)
	onSQLite, onPostgres := s.sites[0], s.sites[1]
	proxies := []*faultnet.Proxy{onPostgres.toDatabase, onPostgres.toBroker, onSQLite.toBroker}
	all := func(do func(*faultnet.Proxy)) {
		for _, proxy := range proxies {
			do(proxy)
		}
	}
	cut := fault{"cut", func() error { all((*faultnet.Proxy).Cut); return nil }}
	faults := []fault{
		cut,
		{"postgres-kill", func() error { return errors.Join(s.postgres.Kill(), s.postgres.Start(p.ctx)) }},
		{"sqlite-lock", func() error { return onSQLite.holdWriteLock(p.ctx, calm/3) }},
		{"silence", func() error {
			all((*faultnet.Proxy).Blackhole)
			defer all((*faultnet.Proxy).Restore)
			return errors.Join(pause(p.ctx, calm), cut.inject())
		}},
		cut,
		{"rabbitmq-kill", func() error { return errors.Join(s.broker.Kill(), s.broker.Start(p.ctx)) }},
	}
	return p.every(0, func(n int) error {
		if err := pause(p.ctx, min(calm, time.Until(p.end))); err != nil || time.Now().After(p.end) {
			return err
		}
		next := faults[n%len(faults)]
		log.Print(next.name)
		s.faults[next.name]++
		if err := next.inject(); err != nil {
			return fmt.Errorf("%s: %w", next.name, err)
		}
		return nil
	})
}

// holdWriteLock is another program's slow transaction.
func (s *site) holdWriteLock(ctx context.Context, d time.Duration) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	return errors.Join(pause(ctx, d), tx.Rollback())
}
