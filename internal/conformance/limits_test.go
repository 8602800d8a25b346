package conformance_test

import (
	"context"
	"crypto/rand"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

func TestMaxRunningHoldsAcrossProcesses(t *testing.T) {
	eachTransport(t, func(w *world, s settings) {
		const limit = 3
		var running atomic.Int64
		full, release := w.latch(), w.latch()
		h := then(func(context.Context, *job) error {
			defer running.Add(-1)
			if n := running.Add(1); n > limit {
				w.Errorf("%d jobs ran at once", n)
			} else if n == limit {
				full.open()
			}
			release.pass()
			time.Sleep(2 * time.Millisecond)
			return nil
		})
		var credits, debits jobType
		for range 2 {
			p := w.open(s)
			credits, debits = p.handle("credit", h, onceward.MaxRunning(limit)), p.handle("debit", apply)
			p.start()
		}
		p, _, b := w.consuming(settings{}, h, onceward.MaxRunning(limit))
		p.start()

		stored, sent := numbered("stored", 8), numbered("sent", 8)
		ids := credits.submitAll(stored...)
		b.send(sent...)
		full.await("the limit to be reached")
		b.awaitAcks(len(sent))
		p.completes(debits.submit("debit"))
		release.open()
		w.awaitNoneDue()
		p.completes(append(ids, credits.ID("", sent[0]))...)
		w.wantEffects(slices.Concat(stored, sent, []string{"debit"})...)
	})
}

func TestRateHoldsAcrossProcesses(t *testing.T) {
	eachTransport(t, func(w *world, s settings) {
		const perSecond, burst = 40, 1 + 40/20
		var started atomic.Int64
		began := time.Now()
		// A slow machine only makes starts later, which this bound allows.
		h := then(func(context.Context, *job) error {
			if n, elapsed := started.Add(1), time.Since(began); float64(n) > burst+perSecond*elapsed.Seconds() {
				w.Errorf("%d jobs started within %s", n, elapsed)
			}
			return nil
		})
		rate := onceward.Rate(perSecond, time.Second)
		p, credits, b := w.consuming(settings{}, h, rate)
		all := []*process{p, w.open(s), w.open(s)}
		stored, sent := numbered("stored", w.volume(8, 30)), numbered("sent", 8)
		ids := credits.submitAll(stored...)
		b.send(sent...)
		began = time.Now()
		for _, other := range all[1:] {
			other.handle("credit", h, rate)
		}
		for _, p := range all {
			p.start()
		}
		b.awaitAcks(len(sent))
		w.awaitNoneDue()
		p.completes(append(ids, credits.ID("", sent[0]))...)
		w.wantEffects(slices.Concat(stored, sent)...)
	})
}

func TestProcessesShareOneAllowance(t *testing.T) {
	eachDialect(t, func(w *world) {
		runs, first := &tally{}, w.latch()
		h := func(_ context.Context, j *job) error { runs.add(j.Key); first.open(); return nil }
		var all []*process
		var debits jobType
		for i := range 3 {
			p := w.open()
			p.handle("credit", h, onceward.Rate(1, oneDay)).submitItems(item{Key: rand.Text(), Priority: i - 1})
			debits, all = p.handle("debit", apply), append(all, p)
		}
		for _, p := range all {
			p.start()
		}
		first.await("the first run")
		all[0].awaitLooks(debits)
		w.equal("runs", runs.total(), 1)
	})
}

func TestARateOutlastsARestartAndCanBeRaised(t *testing.T) {
	eachDialect(t, func(w *world) {
		var ids []onceward.ID
		for restart := range 2 {
			p := w.open()
			credits, debits := p.handle("credit", apply, onceward.Rate(1, oneDay)), p.handle("debit", apply)
			if restart == 0 {
				ids = credits.submitAll("first", "second")
			}
			p.start()
			p.completes(ids[0])
			p.awaitLooks(debits)
			p.stop()
			w.equal("runs of the second job", credits.runs.of("second"), 0)
		}
		p := w.open()
		p.handle("credit", apply, onceward.Rate(100, time.Second))
		p.start()
		p.completes(ids[1])
	})
}

// awaitLooks returns once the process has twice looked for work and found a job of an unhindered type.
func (p *process) awaitLooks(free jobType) {
	p.w.Helper()
	for range 2 {
		p.completes(free.submitItems(item{Key: rand.Text(), RunAt: time.Now().Add(50 * time.Millisecond)})...)
	}
}

func TestLimitsAreFreedWhenAProcessStops(t *testing.T) {
	eachDialect(t, func(w *world) {
		first, started := w.open(settings{ShutdownGrace: time.Millisecond}), w.latch()
		ids := first.handle("credit", func(ctx context.Context, _ *job) error {
			started.open()
			<-ctx.Done()
			return ctx.Err()
		}, onceward.MaxRunning(1)).submitAll("a", "b")
		first.start()
		started.await("the first run")
		second := w.open()
		second.handle("credit", apply, onceward.MaxRunning(1))
		second.start()
		first.stop()
		second.completes(ids...)
	})
}

func TestAFloodOfOneTypeDoesNotStarveAnother(t *testing.T) {
	eachTransport(t, func(w *world, s settings) {
		// The flood never ends: each job leaves another.
		p := w.open(s)
		var flood jobType
		flowing := w.latch()
		flood = p.handle("credit", func(_ context.Context, j *job) error {
			flowing.open()
			flood.Queue(j, item{Key: rand.Text(), Priority: 2})
			return nil
		})
		debits := p.handle("debit", apply)
		flood.submitAll(numbered("flood", w.volume(20, 600))...)
		p.start()
		flowing.await("the flood")
		p.completes(debits.submitItems(item{Key: "ordinary"}, item{Key: "least", Priority: -2})...)
	})
}

func TestBadLimitsAreRefused(t *testing.T) {
	on(t, func(w *world) {
		for _, c := range []struct {
			option onceward.Option
			want   string
		}{{onceward.MaxRunning(-1), "negative"}, {onceward.Rate(-1, time.Second), "negative"}, {onceward.Rate(5, 0), "no period"}} {
			p := w.open()
			p.handle("credit", apply, c.option)
			w.mentions(p.Check(), c.want)
		}
	}, onSQLite)
}
