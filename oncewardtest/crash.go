package oncewardtest

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/internal/engine"
)

// Crashes runs a test as it is, and then once more for each boundary that its jobs crossed, with a
// simulated death of the process at that boundary. The Harness then starts a new App and carries on,
// so the test's own assertions show whether each effect still happened once.
//
// Each repetition is a subtest named after its boundary. The test must make its database, its Harness
// and its fakes afresh each time, with the *testing.T that it is given.
func Crashes(t *testing.T, test func(*testing.T)) {
	t.Helper()
	var rehearsal *trial
	skipped := false
	// The outer subtest waits for a test that calls Parallel.
	passed := t.Run("no-crash", func(t *testing.T) {
		rehearsal = newTrial(t, crossing{})
		t.Run("test", func(t *testing.T) {
			defer func() { skipped = t.Skipped() }()
			test(t)
		})
	})
	switch {
	case !passed:
		t.FailNow()
	case skipped:
		t.Skip("oncewardtest: the test was skipped")
	case rehearsal == nil:
		t.Fatalf(`oncewardtest: -run must select "no-crash" too, which finds the boundaries: use '%s/(no-crash|BOUNDARY)'`, t.Name())
	case len(rehearsal.crossed) == 0:
		t.Fatal("oncewardtest: the test ran no job on a Harness made with its own *testing.T, so there is nowhere to crash")
	}
	for _, c := range rehearsal.crossed {
		t.Run(c.name, func(t *testing.T) {
			tr := newTrial(t, c.crossing)
			t.Cleanup(func() { tr.confirm(t) })
			test(t)
		})
	}
}

// place leaves out the key, which a test may choose at random.
type place struct {
	point engine.Point
	typ   string
}

// crossing is the nth time that a job passes a place, counting from 1.
type crossing struct {
	place
	nth int
}

type namedCrossing struct {
	crossing
	name string
}

// trial is one repetition of a test.
type trial struct {
	fatal crossing

	mu      sync.Mutex
	counts  map[place]int
	crossed []namedCrossing
}

// trials holds each running trial under its test's name, which is how New finds it.
var trials sync.Map

func newTrial(t *testing.T, fatal crossing) *trial {
	tr := &trial{fatal: fatal, counts: map[place]int{}}
	trials.Store(t.Name(), tr)
	t.Cleanup(func() { trials.Delete(t.Name()) })
	return tr
}

// trialOf returns the trial that t is, or is a subtest of, or nil.
func trialOf(t testing.TB) *trial {
	for name := t.Name(); strings.Contains(name, "/"); name = name[:strings.LastIndex(name, "/")] {
		if tr, ok := trials.Load(name); ok {
			return tr.(*trial)
		}
	}
	return nil
}

func (h *Harness) crossing(b engine.Boundary) (die bool) {
	if h.trial == nil {
		return false
	}
	// A slash would read as another level of subtests.
	name := strings.ReplaceAll(strings.TrimSpace(fmt.Sprintf("%s %s %s", b.Point, b.Type, b.Key)), "/", "_")
	if die = h.trial.cross(place{b.Point, b.Type}, name); die {
		fmt.Fprintf(h.t.Output(), "oncewardtest: the process dies here: %s\n", name)
	}
	return die
}

func (tr *trial) cross(p place, name string) (fatal bool) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.counts[p]++
	c := crossing{p, tr.counts[p]}
	tr.crossed = append(tr.crossed, namedCrossing{c, name})
	return c == tr.fatal
}

// confirm keeps a repetition that had no crash from passing.
func (tr *trial) confirm(t *testing.T) {
	switch n := tr.counts[tr.fatal.place]; {
	case n >= tr.fatal.nth:
	case n == 0:
		t.Error("oncewardtest: this repetition never reached its boundary: the test must make its database and its fakes afresh, " +
			"and start its Clock at a fixed time if a schedule ticks in it")
	default:
		// Backoff has jitter, so a span of time does not always hold as many retries.
		t.Skipf("oncewardtest: this repetition crossed the boundary %d times, and was to crash at number %d", n, tr.fatal.nth)
	}
}
