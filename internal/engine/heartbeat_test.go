package engine

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestTenSilentBeatsConvict(t *testing.T) {
	const alive, dead = 1, 2
	w := watch{interval: time.Second}
	for i := range int64(silentBeats + 2) {
		at := epoch.Add(time.Duration(i) * time.Second)
		if got := w.silent(at, at, map[int64]int64{alive: i / 5, dead: 7}); got[alive] || got[dead] != (i >= silentBeats) {
			t.Errorf("beat %d convicts %v", i, got)
		}
	}
}

func TestOnlyWitnessedSilenceConvicts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const other = 1
		w, at := watch{interval: time.Second}, epoch
		var count int64
		var silentSince time.Time // zero until the next beat sees the other process
		beat := func(t *rapid.T, pause, took time.Duration) {
			began := at.Add(pause)
			if at = began.Add(took); silentSince.IsZero() || pause+took > 4*time.Second {
				silentSince = at
			}
			want := began.Sub(silentSince) >= 10*time.Second
			if got := w.silent(began, at, map[int64]int64{other: count})[other]; got != want {
				t.Fatalf("convicted is %v after %s of witnessed silence", got, began.Sub(silentSince))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"beats": func(t *rapid.T) {
				for range rapid.IntRange(1, 12).Draw(t, "beats") {
					beat(t, time.Second, time.Millisecond)
				}
			},
			"own pause":   func(t *rapid.T) { beat(t, durations(0, time.Minute).Draw(t, "pause"), 0) },
			"slow beat":   func(t *rapid.T) { beat(t, time.Second, durations(0, time.Minute).Draw(t, "took")) },
			"failed beat": func(*rapid.T) { w.blind(); silentSince = time.Time{} },
			"other beats": func(*rapid.T) { count++; silentSince = time.Time{} },
		})
	})
}
