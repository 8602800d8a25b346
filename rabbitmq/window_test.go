package rabbitmq

import (
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// The model is the broker's side of a channel: it holds each tag until an acknowledgement covers it.
func TestWindowAcknowledgesExactlyWhatFinished(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			w       window
			last    uint64
			running []uint64
			held    = map[uint64]bool{} // tag: finished
		)
		ack := func(tag uint64) {
			if finished, ok := held[tag]; !ok || !finished {
				t.Fatalf("acknowledged tag %d: held by the broker %v, finished %v", tag, ok, finished)
			}
			delete(held, tag)
		}
		take := func(overdue uint64) {
			prefix, singles := w.take(overdue)
			if prefix != 0 {
				ack(prefix)
				for tag := range held {
					if tag < prefix {
						ack(tag)
					}
				}
			}
			for _, tag := range singles {
				ack(tag)
			}
			left := slices.Sorted(maps.Keys(held))
			oldGap := len(left) > 0 && left[0] < overdue
			if len(singles) > 0 && !oldGap {
				t.Fatalf("singles %v with no gap below %d", singles, overdue)
			}
			for i, tag := range left {
				if held[tag] && (i == 0 || oldGap) {
					t.Fatalf("finished tag %d was kept back", tag)
				}
			}
			if got := w.countAfter(0); got != len(left) {
				t.Fatalf("the window holds %d tags, the broker %d", got, len(left))
			}
		}
		settle := func(t *rapid.T) uint64 {
			if len(running) == 0 {
				t.Skip("nothing to settle")
			}
			i := rapid.IntRange(0, len(running)-1).Draw(t, "index")
			tag := running[i]
			running = slices.Delete(running, i, i+1)
			return tag
		}
		t.Repeat(map[string]func(*rapid.T){
			"deliver": func(t *rapid.T) {
				for range rapid.IntRange(1, 4).Draw(t, "count") {
					last++
					w.add(last)
					running, held[last] = append(running, last), false
				}
			},
			"finish": func(t *rapid.T) {
				tag := settle(t)
				w.finish(tag)
				held[tag] = true
			},
			"abandon": func(t *rapid.T) { settle(t) },
			"take":    func(t *rapid.T) { take(rapid.Uint64Range(0, last).Draw(t, "overdue")) },
		})
		take(math.MaxUint64)
	})
}

func TestPrefetchSettlesWithinTheBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := sizer{prefetch: firstPrefetch}
		for _, body := range rapid.SliceOfN(rapid.IntRange(0, 15<<20), 1, 4).Draw(t, "bodies") {
			size := body + messageOverhead
			for range 3 * maxPrefetch {
				s.observe(size)
			}
			settled := s.prefetch
			if settled*size > maxHeld {
				t.Fatalf("%d messages of %d bytes exceed the budget", settled, size)
			}
			if size <= 4096 && settled != maxPrefetch {
				t.Fatalf("prefetch %d for messages of %d bytes", settled, size)
			}
			for range 2 * maxPrefetch {
				if s.observe(size); s.prefetch != settled {
					t.Fatalf("prefetch went from %d to %d at a steady size", settled, s.prefetch)
				}
			}
		}
	})
}
