// Soak runs "onceward serve" on SQLite and on PostgreSQL, under mixed load and faults. It fails if
// a process that lives throughout grows, or if any operation is not applied exactly once.
//
//	make soak DURATION=20m
//
// It starts its own PostgreSQL and RabbitMQ, and writes samples, logs and a verdict to a folder. In a
// run of under ten minutes, the warm-up and single faults can look like growth, or hide it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/servers"
)

// patience is how long any one thing may take, outages included.
const patience = 3 * time.Minute

type soak struct {
	binary, out string
	duration    time.Duration

	postgres *servers.Postgres
	broker   *servers.RabbitMQ
	sites    []*site
	faults   map[string]int
}

func main() {
	s := &soak{faults: map[string]int{}}
	flag.StringVar(&s.binary, "binary", "bin/onceward", "the `program` to run")
	flag.StringVar(&s.out, "out", "soak-results", "the `folder` for samples, logs and the verdict")
	flag.DurationVar(&s.duration, "duration", 20*time.Minute, "how long the load lasts")
	flag.Parse()
	if err := s.run(); err != nil {
		log.Fatal("soak: ", err)
	}
}

func (s *soak) run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, path := range []*string{&s.binary, &s.out} {
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	if err := errors.Join(os.MkdirAll(s.out, 0o755), servers.Install(ctx)); err != nil {
		return err
	}
	// With small, frequent checkpoints pg_wal reaches its steady size during the warm-up.
	s.postgres, err = servers.StartPostgres(ctx, servers.PostgresOptions{Config: []string{
		"min_wal_size = 32MB", "max_wal_size = 64MB", "checkpoint_timeout = 30s",
	}})
	if err != nil {
		return err
	}
	defer s.postgres.Close()
	if s.broker, err = servers.StartRabbitMQ(ctx, servers.RabbitMQOptions{}); err != nil {
		return err
	}
	defer s.broker.Close()
	for _, d := range []dialect{onSQLite, onPostgres} {
		site := &site{dialect: d, soak: s}
		defer site.close()
		if err := site.open(ctx); err != nil {
			return fmt.Errorf("%s: %w", d.Name, err)
		}
		s.sites = append(s.sites, site)
	}
	log.Printf("soaking for %s; samples go to %s", s.duration, s.out)
	return s.conclude(ctx, s.endure(ctx))
}

// endure returns once the time is up, each operation under way is accepted, and the servers are back.
func (s *soak) endure(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	p := pacer{ctx: ctx, end: time.Now().Add(s.duration)}
	group.Go(func() error { return s.injectFaults(p) })
	for _, site := range s.sites {
		group.Go(func() error { return site.watch(p) })
		group.Go(func() error { return site.killPeers(p) })
		group.Go(func() error { return site.browse(p) })
		for _, stream := range site.streams {
			group.Go(func() error { return stream.flow(p) })
		}
	}
	return group.Wait()
}

func (s *soak) conclude(ctx context.Context, interruption error) error {
	var v verdict
	v.note("%s on PostgreSQL %s and RabbitMQ %s", s.duration, s.postgres.Version(), s.broker.Version())
	v.note("faults: %v", s.faults)
	if interruption != nil {
		v.check(false, "the run ended early: %v", interruption)
	}
	for _, site := range s.sites {
		v.note("\n%s: %d peers killed", site.Name, site.kills)
		v.judgeGrowth(site.samples, s.duration)
		if interruption == nil {
			if err := site.verify(ctx, &v); err != nil {
				v.check(false, "%v", err)
			}
		}
	}
	fmt.Print(v.String())
	if err := os.WriteFile(filepath.Join(s.out, "verdict.txt"), []byte(v.String()), 0o644); err != nil {
		return err
	}
	if v.failed {
		return errors.New("failed")
	}
	return nil
}

// pacer repeats things until the soak ends.
type pacer struct {
	ctx context.Context
	end time.Time
}

// every calls step at most once a period. It does not make up for lost time.
func (p pacer) every(period time.Duration, step func(n int) error) error {
	for n := 0; time.Now().Before(p.end); n++ {
		next := time.Now().Add(min(period, time.Until(p.end)))
		if err := errors.Join(step(n), pause(p.ctx, time.Until(next))); err != nil {
			return err
		}
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// errWrong marks an answer that no outage explains.
var errWrong = errors.New("wrong answer")

// insist repeats try until it succeeds, as a careful client would.
func insist(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil || errors.Is(err, errWrong) {
			return err
		}
		if gaveUp := pause(ctx, 200*time.Millisecond); gaveUp != nil {
			return errors.Join(err, gaveUp)
		}
	}
}
