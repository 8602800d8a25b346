package oncewardtest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine"
)

// Run submits a job as Submit does, and returns its first run. It leaves follow-ups and retries for
// later, and the clock where it is. Work that was due already goes first.
func (h *Harness) Run(typ, key string, payload any) Run {
	h.t.Helper()
	id, before := h.Submit(typ, key, payload), len(h.runs)
	ran := func() bool { return len(h.runs) > before && h.runs[len(h.runs)-1].ID == id }
	h.work(func(tasks []engine.Task) bool { return !ran() && !tasks[0].At.After(h.Now()) })
	if !ran() {
		h.t.Fatalf("oncewardtest: %s %q did not run, and is %s: its key was used before, or its type is paused, "+
			"held back by a limit or has no handler", typ, key, h.Job(id).Status)
	}
	return h.runs[len(h.runs)-1]
}

// Drain works until no message waits and no job can run, now or later, and returns the runs. The clock
// jumps to each retry, snooze and RunAt. Schedules tick as it passes them, but do not move it.
func (h *Harness) Drain() []Run {
	h.t.Helper()
	return h.work(func(tasks []engine.Task) bool {
		return slices.ContainsFunc(tasks, func(t engine.Task) bool { return !t.Tick || !t.At.After(h.Now()) })
	})
}

// Advance moves the clock forward by d, does all that falls due on the way at its own time, and returns
// the runs. Advance(0) does what is due now.
func (h *Harness) Advance(d time.Duration) []Run {
	h.t.Helper()
	if d < 0 {
		h.t.Fatalf("oncewardtest: the clock cannot go back by %s", -d)
	}
	end := h.Now().Add(d)
	runs := h.work(func(tasks []engine.Task) bool { return !tasks[0].At.After(end) })
	h.clock.reach(end)
	h.tasks() // for retention
	return runs
}

// work takes every message, and then the first task for as long as there is one and it is wanted.
func (h *Harness) work(wanted func([]engine.Task) bool) []Run {
	h.t.Helper()
	before, began, taken := len(h.runs), h.Now(), map[string]int{}
	h.takeMessages()
	for steps := 0; ; steps++ {
		tasks := h.tasks()
		if len(tasks) == 0 || !wanted(tasks) {
			return slices.Clone(h.runs[before:])
		}
		if steps >= h.maxSteps {
			h.t.Fatalf("oncewardtest: there is still work after %d steps and %s on the clock:%s\n"+
				"If it never ends, use Advance with a shorter time. If it does, raise MaxSteps.", steps, h.Now().Sub(began), h.describe(taken))
		}
		task := tasks[0]
		taken[task.Name]++
		h.clock.reach(task.At)
		h.must(task.Name, task.Do())
		h.revive()
	}
}

func (h *Harness) tasks() []engine.Task {
	h.t.Helper()
	tasks, err := h.stepper.Tasks()
	h.must("looking for work", err)
	return tasks
}

func (h *Harness) takeMessages() {
	h.t.Helper()
	for b := &h.broker; len(b.messages) > 0; h.revive() {
		acknowledged, err := h.stepper.Deliver(b.messages[0].Message, b.messages[0].redelivered)
		h.must("delivering a message", err)
		if b.messages[0].redelivered = true; acknowledged {
			b.messages = b.messages[1:]
		}
	}
}

// revive starts a new process if this one has died.
func (h *Harness) revive() {
	h.t.Helper()
	if h.stepper.Dead() {
		h.stop()
		h.start()
	}
}

// describe says where the steps went.
func (h *Harness) describe(taken map[string]int) string {
	var text strings.Builder
	for _, name := range slices.SortedFunc(maps.Keys(taken), func(a, b string) int { return cmp.Or(taken[b]-taken[a], cmp.Compare(a, b)) }) {
		fmt.Fprintf(&text, "\n\t%d for %s", taken[name], name)
	}
	if len(h.runs) > 0 {
		fmt.Fprintf(&text, "\nThe latest run: %s", h.runs[len(h.runs)-1])
	}
	return text.String()
}
