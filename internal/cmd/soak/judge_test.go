package main

import (
	"strings"
	"testing"
	"time"
)

const runLength = 20 * time.Minute

// series gives one gauge a shape over the run, from 0 to 1, and holds the others at 50.
func series(gauge int, shape func(progress float64) float64) (samples []sample) {
	for at := time.Duration(0); at < runLength; at += time.Second {
		s := sample{at: at}
		for i := range s.values {
			s.values[i] = 50
		}
		s.values[gauge] = shape(float64(at) / float64(runLength))
		samples = append(samples, s)
	}
	return samples
}

func TestGrowthFailsAndNoiseDoesNot(t *testing.T) {
	for name, c := range map[string]struct {
		shape func(float64) float64
		fails bool
	}{
		"flat":         {func(float64) float64 { return 50 }, false},
		"warm-up":      {func(p float64) float64 { return min(50, 250*p) }, false},
		"late spike":   {func(p float64) float64 { return 50 + max(0, p-0.9)*1e4 }, false},
		"steady leak":  {func(p float64) float64 { return 50 + 100*p }, true},
		"lasting step": {func(p float64) float64 { return 50 + min(40, max(0, p-0.6)*1e4) }, true},
	} {
		for i, g := range gauges {
			var v verdict
			v.judgeGrowth(series(i, c.shape), runLength)
			if v.failed != c.fails || strings.Contains(v.String(), "FAIL  "+g.name) != c.fails {
				t.Errorf("%s in %s:\n%s", name, g.name, &v)
			}
		}
	}
}

func TestARunWithoutLateSamplesFails(t *testing.T) {
	var v verdict
	v.judgeGrowth(series(0, func(float64) float64 { return 50 }), 2*runLength)
	if !v.failed {
		t.Error(&v)
	}
}

func TestEffectsAreJudged(t *testing.T) {
	for want, applied := range map[string][]int{
		"0 lost, 0 extra\n\nPASSED": {2, 0, 1},
		"1 lost, 0 extra\n\nFAILED": {0, 2},
		"0 lost, 1 extra\n\nFAILED": {0, 1, 2, 3},
		"1 lost, 1 extra\n\nFAILED": {0, 1, 1},
	} {
		var v verdict
		if v.judgeEffects("http", 3, applied); !strings.Contains(v.String(), want) {
			t.Errorf("%v: want %q in\n%s", applied, want, &v)
		}
	}
}

func TestOrderIsJudgedWithinAKey(t *testing.T) {
	var across, within verdict
	across.judgeOrder([]int{1, 0, orderKeys})
	within.judgeOrder([]int{1, orderKeys, 0})
	if across.failed || !within.failed {
		t.Errorf("across keys:\n%s\nwithin one:\n%s", &across, &within)
	}
}
