package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"
)

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Errorf("%s: got %.600s, want %.600s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func (w *world) wantError(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Errorf("got the error %v, want %v", err, want)
	}
}

// mentions checks that a text or an error has a phrase, in any case.
func (w *world) mentions(text any, phrase string) {
	w.Helper()
	if got := fmt.Sprint(text); !strings.Contains(strings.ToLower(got), strings.ToLower(phrase)) {
		w.Errorf("%.300q does not mention %q", got, phrase)
	}
}

func (w *world) eventually(what string, cond func() bool) {
	w.Helper()
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if cond() {
			return
		}
		time.Sleep(pause)
		if deadline, _ := w.ctx.Deadline(); time.Until(deadline) < time.Second {
			w.Fatalf("timed out waiting for %s", what)
		}
	}
}

// latch is something that happens once. All latches open when the test ends, so that a failed test
// leaves no handler behind.
type latch struct {
	w    *world
	done <-chan struct{}
	open func()
}

func (w *world) latch() *latch {
	ctx, open := context.WithCancel(w.ctx)
	return &latch{w, ctx.Done(), open}
}

// pass waits in a handler or a probe.
func (l *latch) pass() { <-l.done }

// await waits in the test's own goroutine.
func (l *latch) await(what string) {
	l.w.Helper()
	if l.pass(); l.w.ctx.Err() != nil {
		l.w.Fatalf("timed out waiting for %s", what)
	}
}

// tally counts something by key, such as a handler's runs.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
	sum    int
}

// add returns the key's new count.
func (t *tally) add(key string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[key]++
	t.sum++
	return t.counts[key]
}

func (t *tally) of(key string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[key]
}

func (t *tally) total() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sum
}

// race calls f n times at once, and waits for all of the calls.
func race(n int, f func(i int)) {
	var calls sync.WaitGroup
	begin := make(chan struct{})
	for i := range n {
		calls.Go(func() { <-begin; f(i) })
	}
	close(begin)
	calls.Wait()
}

func numbered(prefix string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("%s-%03d", prefix, i)
	}
	return keys
}
