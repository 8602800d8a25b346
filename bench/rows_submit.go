package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// callers is how many submit single jobs at once.
	callers = 64
	// A backlog is stored in batches of loadBatch, by so many loaders.
	loadBatch, loaders = 1000, 2
)

// submitRows store keyed jobs that nobody works on.
func submitRows() []row {
	ours := func(guess float64, s settings) contender {
		c := library(oncewardSubmit, guess)
		return c.pinned(c.name, s)
	}
	return []row{
		{
			name: "submit/bulk", title: "Keyed submission in bulk", measure: measureSubmit, figures: faster(2, 3),
			contenders: []contender{
				ours(60_000, settings{Workers: 4, Batch: 1000}),
				riverWith(riverSubmit, 40_000, workers(1, 16), batch(60, 16_000)),
			},
		},
		{
			name: "submit/single", title: "Keyed submission, singly from 64 callers", measure: measureSubmit, figures: faster(2, 3),
			contenders: []contender{
				ours(25_000, settings{Workers: callers, Batch: 1}),
				riverWith(riverSubmit, 6000, poolSize),
			},
		},
	}
}

func measureSubmit(ctx context.Context, t *trial) (sample, error) {
	if err := t.start(ctx); err != nil {
		return nil, err
	}
	got, err := t.processes[0].receive()
	if err != nil {
		return nil, err
	}
	if err := t.stop(ctx); err != nil {
		return nil, err
	}
	var jobs, keys int
	if err := t.db.QueryRowContext(ctx, t.contender.books.stored).Scan(&jobs, &keys); err != nil {
		return nil, err
	}
	if jobs != t.Count || keys != t.Count {
		return nil, fmt.Errorf("%d jobs with %d keys are stored, want %d", jobs, keys, t.Count)
	}
	return got, nil
}

// timeSubmissions warms up on a tenth of the jobs and times the rest. It then submits one again,
// which the count of stored jobs shows to have been absorbed.
func (c *child) timeSubmissions(ctx context.Context, submit func(context.Context, []credit) error) error {
	credits := c.backlog()
	warm, timed := credits[:c.Count/10], credits[c.Count/10:]
	c.ready()
	if err := inBatches(ctx, warm, min(c.Batch, max(1, len(warm)/c.Workers)), c.Workers, submit); err != nil {
		return err
	}
	began := time.Now()
	if err := inBatches(ctx, timed, c.Batch, c.Workers, submit); err != nil {
		return err
	}
	took := time.Since(began)
	if err := submit(ctx, credits[:1]); err != nil {
		return err
	}
	c.report(sample{rate: float64(len(timed)) / took.Seconds()})
	<-ctx.Done()
	return nil
}

// inBatches shares the credits, size at a time, among concurrent callers of do.
func inBatches(ctx context.Context, credits []credit, size, concurrent int, do func(context.Context, []credit) error) error {
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range concurrent {
		group.Go(func() error {
			for {
				from := int(taken.Add(int64(size))) - size
				if from >= len(credits) {
					return nil
				}
				if err := do(ctx, credits[from:min(from+size, len(credits))]); err != nil {
					return err
				}
			}
		})
	}
	return group.Wait()
}
