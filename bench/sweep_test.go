package main

import (
	"math"
	"testing"
)

func TestEveryPeerHasSettings(t *testing.T) {
	if _, err := loadTuned(); err != nil {
		t.Error(err)
	}
}

func TestClimbFindsThePeakWithinBounds(t *testing.T) {
	// The score rises with the prefetch for ever, and peaks at 8 workers.
	best, _, err := climb(settings{Workers: 64, Prefetch: 1}, []axis{workers(1, 128), prefetch(1, 50)}, func(s settings) (float64, error) {
		return float64(s.Prefetch) / (1 + math.Abs(math.Log2(float64(s.Workers)/8))), nil
	})
	if want := (settings{Workers: 8, Prefetch: 50}); best != want || err != nil {
		t.Errorf("climb = %v, %v; want %v", best, err, want)
	}
}
