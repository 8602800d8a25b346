package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
)

// An axis is a setting that a sweep multiplies and divides by factor, within bounds.
type axis struct {
	get                 func(settings) int
	set                 func(*settings, int)
	least, most, factor int
}

func fieldAxis(field func(*settings) *int, least, most, factor int) axis {
	return axis{func(s settings) int { return *field(&s) }, func(s *settings, v int) { *field(s) = v }, least, most, factor}
}

func workers(least, most int) axis {
	return fieldAxis(func(s *settings) *int { return &s.Workers }, least, most, 2)
}

func prefetch(least, most int) axis {
	return fieldAxis(func(s *settings) *int { return &s.Prefetch }, least, most, 4)
}

func batch(least, most int) axis {
	return fieldAxis(func(s *settings) *int { return &s.Batch }, least, most, 4)
}

var (
	poolSize = fieldAxis(func(s *settings) *int { return &s.Pool }, 4, 256, 2)
	interval = fieldAxis(func(s *settings) *int { return &s.IntervalMS }, 1, 100, 4)
	// connections moves the workers and the pool together, since each worker needs one.
	connections = axis{poolSize.get, func(s *settings, v int) { s.Workers, s.Pool = v, v }, 2, 256, 2}
)

// sweep tunes each peer on each row, and saves the winners as it goes.
func sweep(ctx context.Context, b *bench, rows []row) error {
	b.scale *= 0.6
	var failures []error
	for _, r := range rows {
		for _, c := range r.contenders {
			if len(c.axes) == 0 {
				continue
			}
			fmt.Fprintf(os.Stderr, "\n%s\n", tunedKey(r, c))
			best, err := b.sweepOne(ctx, r, c)
			if ctx.Err() != nil {
				return ctx.Err()
			} else if err != nil {
				failures = append(failures, fmt.Errorf("%s FAILED: %w", tunedKey(r, c), err))
				continue
			}
			fmt.Fprintln(os.Stderr, "  =>", best.settings)
			b.tuned[tunedKey(r, c)] = best
			if err := b.tuned.save(); err != nil {
				return err
			}
		}
	}
	return errors.Join(failures...)
}

func (b *bench) sweepOne(ctx context.Context, r row, c contender) (choice, error) {
	start := b.settingsOf(r, c)
	expected := cmp.Or(start.Rate, c.guess)
	best, top, err := climb(start.settings, c.axes, func(s settings) (float64, error) {
		if s.Pool > b.pool {
			return 0, nil
		}
		got, err := b.try(ctx, r, c, s, b.size(r, s, expected))
		fmt.Fprintf(os.Stderr, "  %-56s %10s/s\n", s, number(got[rate]))
		if s == start.settings {
			expected = got[rate]
		}
		return got[rate], err
	})
	return choice{settings: best, Swept: true, Rate: math.Round(top)}, err
}

// leastGain is the gain below which a step is put down to chance.
const leastGain = 1.02

// climb takes each axis in turn, and steps up it, or else down, for as long as the score improves.
func climb(best settings, axes []axis, score func(settings) (float64, error)) (settings, float64, error) {
	top, err := score(best)
	if err != nil {
		return best, 0, err
	}
	for _, a := range axes {
		before := best
		for _, step := range []float64{float64(a.factor), 1 / float64(a.factor)} {
			for {
				next := best
				a.set(&next, min(max(int(float64(a.get(best))*step), a.least), a.most))
				if next == best {
					break
				}
				got, err := score(next)
				if err != nil {
					return best, 0, err
				}
				if got < top*leastGain {
					break
				}
				best, top = next, got
			}
			if best != before {
				break
			}
		}
	}
	return best, top, nil
}
