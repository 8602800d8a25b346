package main

import (
	"math"
	"testing"
)

func TestSummarize(t *testing.T) {
	for want, values := range map[summary][]float64{
		{}: nil, {7, 7, 7}: {7}, {3, 1, 90}: {90, 1, 3}, {2.5, 1, 9}: {9, 2, 1, 3},
	} {
		if got := summarize(values); got != want {
			t.Errorf("summarize(%v) = %v, want %v", values, got, want)
		}
	}
}

func TestPercentile(t *testing.T) {
	var values []float64
	for v := 200.0; v > 0; v-- {
		values = append(values, v)
	}
	for p, want := range map[float64]float64{0: 1, 50: 100, 99: 198, 100: 200} {
		if got := percentile(values, p); got != want {
			t.Errorf("percentile %v = %v, want %v", p, got, want)
		}
	}
}

func TestSteadyRate(t *testing.T) {
	// Each case is 1,000 jobs at 100 a second.
	for name, stamp := range map[string]func(job int) float64{
		"one at a time":   func(job int) float64 { return float64(job) / 100 },
		"in groups of 40": func(job int) float64 { return float64(job/40*40) / 100 },
		"with a slow start and a straggler": func(job int) float64 {
			return float64(job)/100 + map[int]float64{0: -30, 999: 60}[job]
		},
	} {
		stamps := make([]float64, 1000)
		for job := range stamps {
			stamps[job] = stamp(job)
		}
		if got := curveOf(stamps).sample(1000)[rate]; math.Abs(got-100) > 1e-6 {
			t.Errorf("%s: rate = %v, want 100", name, got)
		}
	}
}

func TestRateCountsJobsThatLeaveNoEffect(t *testing.T) {
	got := curve{{0, 0}, {10, 1000}}.sample(2000)
	if got[rate] != 200 || got[wholeRate] != 200 {
		t.Errorf("sample = %v, want 200 a second", got)
	}
}

func TestOneInstantHasNoRate(t *testing.T) {
	if got := curveOf([]float64{5, 5, 5}).sample(3)[rate]; got != 0 {
		t.Errorf("rate = %v, want 0", got)
	}
}
