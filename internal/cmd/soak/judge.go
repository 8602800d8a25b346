package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// growthShare is how much of its early value a flat quantity may gain, beside its slack.
	growthShare = 0.05
	// minSamples is the least that a window must hold to be judged.
	minSamples = 5
)

type verdict struct {
	lines  strings.Builder
	failed bool
}

func (v *verdict) note(format string, args ...any) { fmt.Fprintf(&v.lines, format+"\n", args...) }

func (v *verdict) check(ok bool, format string, args ...any) {
	mark := "  ok    "
	if !ok {
		mark, v.failed = "  FAIL  ", true
	}
	v.note(mark+format, args...)
}

func (v *verdict) String() string {
	if v.failed {
		return v.lines.String() + "\nFAILED\n"
	}
	return v.lines.String() + "\nPASSED\n"
}

// judgeGrowth compares the last quarter of the run with the second; the first is a warm-up. It
// takes medians, since every fault makes a spike.
func (v *verdict) judgeGrowth(samples []sample, duration time.Duration) {
	for i, g := range gauges {
		window := func(from, to time.Duration) (values []float64) {
			for _, s := range samples {
				if from <= s.at && s.at < to {
					values = append(values, s.values[i])
				}
			}
			slices.Sort(values)
			return values
		}
		early, late := window(duration/4, duration/2), window(duration*3/4, duration)
		if min(len(early), len(late)) < minSamples {
			v.check(false, "%-14s too few samples to judge", g.name)
			continue
		}
		before, after := early[len(early)/2], late[len(late)/2]
		limit := before*(1+growthShare) + g.slack
		v.check(after <= limit, "%-14s early %6.1f, late %6.1f, limit %6.1f, peak %6.1f",
			g.name, before, after, limit, slices.Max(window(0, duration)))
	}
}

// judgeEffects requires each of the operations from 0 to accepted-1 to be in applied once, and no other.
func (v *verdict) judgeEffects(kind string, accepted int, applied []int) {
	times := map[int]int{}
	for _, op := range applied {
		times[op]++
	}
	found := 0
	for op := range accepted {
		found += min(times[op], 1)
	}
	lost, extra := accepted-found, len(applied)-found
	v.check(accepted > 0 && lost == 0 && extra == 0, "%-14s %6d accepted, %d lost, %d extra", kind, accepted, lost, extra)
}

// judgeOrder takes the ordered operations in the order of their commits.
func (v *verdict) judgeOrder(applied []int) {
	var latest [orderKeys]int
	overtaken := 0
	for _, op := range applied {
		if op < latest[op%orderKeys] {
			overtaken++
		}
		latest[op%orderKeys] = max(op, latest[op%orderKeys])
	}
	v.check(overtaken == 0, "%-14s %6d out of order", "ordered", overtaken)
}
