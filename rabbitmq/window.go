package rabbitmq

import (
	"cmp"
	"slices"
)

// window holds the tags of one channel that the broker still awaits, and decides how to acknowledge
// them. A tag leaves as it is acknowledged, so none is named twice. An abandoned tag is simply
// never finished, so nothing covers it.
type window struct {
	slots []slot // in rising order
	// newest is the highest tag finished so far.
	newest uint64
}

type slot struct {
	tag      uint64
	finished bool
}

func (w *window) add(tag uint64) { w.slots = append(w.slots, slot{tag: tag}) }

func (w *window) finish(tag uint64) {
	if i, ok := w.find(tag); ok {
		w.slots[i].finished = true
		w.newest = max(w.newest, tag)
	}
}

// take removes and returns what can be acknowledged now: every tag up to prefix at once (none if it
// is 0), then each of singles. Singles cost the broker far more, so they go only behind an old gap:
// an unfinished tag below overdue.
func (w *window) take(overdue uint64) (prefix uint64, singles []uint64) {
	for len(w.slots) > 0 && w.slots[0].finished {
		prefix = w.slots[0].tag
		w.slots = w.slots[1:]
	}
	if w.gapBelow(overdue) {
		w.slots = slices.DeleteFunc(w.slots, func(s slot) bool {
			if s.finished {
				singles = append(singles, s.tag)
			}
			return s.finished
		})
	}
	return prefix, singles
}

// gapBelow reports, after take, whether a tag below the given one is unfinished.
func (w *window) gapBelow(tag uint64) bool { return len(w.slots) > 0 && w.slots[0].tag < tag }

// countAfter returns how many tags above the given one the broker still awaits.
func (w *window) countAfter(tag uint64) int {
	i, _ := w.find(tag + 1)
	return len(w.slots) - i
}

func (w *window) find(tag uint64) (int, bool) {
	return slices.BinarySearchFunc(w.slots, tag, func(s slot, tag uint64) int { return cmp.Compare(s.tag, tag) })
}
