package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"
)

// run measures the rows. One that fails is recorded as failed, and the others still run.
func run(ctx context.Context, b *bench, rows []row) error {
	host, err := b.describe(ctx)
	if err != nil {
		return err
	}
	all := results{Machine: host}
	var failures []error
	for i, r := range rows {
		fmt.Fprintf(os.Stderr, "\n[%d/%d] %s: %s\n", i+1, len(rows), r.name, r.title)
		result := b.newResult(r)
		if err := b.runRow(ctx, r, result.Entries); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			result.Error = err.Error()
			failures = append(failures, fmt.Errorf("%s FAILED: %w", r.name, err))
			fmt.Fprintln(os.Stderr, "  FAILED:", err)
		}
		for _, l := range result.lines() {
			fmt.Fprintf(os.Stderr, "  => %s: %s %s %s\n", l.ours.name, l.ours.text(l.Unit), l.ratioText(), l.verdict())
		}
		all.Rows = append(all.Rows, result)
		if err := writeJSON(b.out, all); err != nil {
			return err
		}
	}
	fmt.Print("\n", table(all.Rows))
	fmt.Fprintln(os.Stderr, "\nResults are in", b.out)
	return errors.Join(failures...)
}

func (b *bench) newResult(r row) rowResult {
	result := rowResult{Name: r.name, Title: r.title, Scale: b.scale, Figures: r.figures}
	for _, c := range r.contenders {
		chosen := b.settingsOf(r, c)
		result.Entries = append(result.Entries,
			entry{Name: c.name, Ours: c.ours, Settings: chosen.settings, Unswept: len(c.axes) > 0 && !chosen.Swept})
	}
	return result
}

// runRow alternates the contenders, with another going first in each round.
func (b *bench) runRow(ctx context.Context, r row, entries []entry) error {
	for round := range min(b.rounds, cmp.Or(r.rounds, b.rounds)) {
		for turn := range entries {
			i := (round + turn) % len(entries)
			c, e := r.contenders[i], &entries[i]
			expected := cmp.Or(b.settingsOf(r, c).Rate, c.guess)
			if round > 0 {
				expected = summarize(e.values(rate)).median
			}
			s, err := b.runOnce(ctx, r, c, e.Settings, expected)
			if err == nil && round == 0 && b.size(r, e.Settings, s[rate]) > 3*int(s[jobCount])/2 {
				fmt.Fprintln(os.Stderr, "  (too short to count; running it again with more work)")
				s, err = b.runOnce(ctx, r, c, e.Settings, s[rate])
			}
			if err != nil {
				return fmt.Errorf("%s, round %d: %w", c.name, round+1, err)
			}
			e.Samples = append(e.Samples, s)
		}
	}
	return nil
}

// credibleRate caps an estimate from a run so short that it was one commit.
const credibleRate = 300_000

// size is the jobs for a run at an expected rate. It is many times what can be in flight, or the
// steps of a job that come before or after its effect would fall outside the measurement.
func (b *bench) size(r row, s settings, expected float64) int {
	jobs := float64(r.count)
	if jobs == 0 {
		jobs = max(min(expected, credibleRate)*cmp.Or(r.seconds, runSeconds), float64(8*s.Workers*max(1, s.Prefetch)))
	}
	return max(50, int(jobs*b.scale))
}

func (b *bench) runOnce(ctx context.Context, r row, c contender, s settings, expected float64) (sample, error) {
	began := time.Now()
	got, err := b.try(ctx, r, c, s, b.size(r, s, expected))
	if err != nil {
		return nil, err
	}
	first := r.figures[0]
	text := fmt.Sprintf("  %-30s %10s%-4s", c.name, number(got[first.Name]), first.Unit)
	for _, name := range slices.Sorted(maps.Keys(got)) {
		if name != first.Name {
			text += fmt.Sprintf(" %s %s;", name, number(got[name]))
		}
	}
	fmt.Fprintf(os.Stderr, "%s %.1f s with set-up\n", text, time.Since(began).Seconds())
	return got, nil
}
