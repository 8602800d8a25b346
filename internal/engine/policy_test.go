package engine

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func policyAfter(cost time.Duration) *policy {
	p := &policy{}
	for range 50 {
		p.learn(epoch, sample{jobs: 10, trips: 1, took: 10*cost + 100*time.Microsecond, roundTrip: 100 * time.Microsecond})
	}
	return p
}

func TestGroupsAreSizedByCost(t *testing.T) {
	for _, c := range []struct {
		cost        time.Duration
		least, most int
		wide        bool
	}{
		{10 * time.Microsecond, maxGroup, maxGroup, false},
		{100 * time.Microsecond, 80, 120, false},
		{2 * time.Millisecond, 4, 6, true},
		{time.Second, 1, 1, true},
	} {
		if size, wide := policyAfter(c.cost).shape(epoch); size < c.least || size > c.most || wide != c.wide {
			t.Errorf("%+v: size %d, wide %v", c, size, wide)
		}
	}
}

func TestTroubleShapesGroupsForAWhile(t *testing.T) {
	cheap, dear := policyAfter(10*time.Microsecond), policyAfter(2*time.Millisecond)
	cheap.conflicted(epoch)
	cheap.refused(epoch)
	dear.conflicted(epoch)
	if pl := cheap.plan(epoch, 10, time.Minute, false); pl.mode.Lock != Exclusive || !pl.guarded {
		t.Errorf("in trouble: %+v", pl)
	}
	if size, _ := dear.shape(epoch); size != 1 {
		t.Errorf("costly jobs on shared rows go %d to a transaction", size)
	}
	if pl := cheap.plan(epoch.Add(memory), 10, time.Minute, false); pl.mode.Lock != Shared || pl.guarded {
		t.Errorf("afterwards: %+v", pl)
	}
}

func TestOneStallIsNotTakenForTheCost(t *testing.T) {
	p := policyAfter(10 * time.Microsecond)
	learn := func(size int, each time.Duration) (next int) {
		p.learn(epoch, sample{jobs: size, trips: 1, took: time.Duration(size) * each, roundTrip: 100 * time.Microsecond})
		next, _ = p.shape(epoch)
		return next
	}
	size := learn(maxGroup, 40*time.Millisecond)
	if size < firstGroup {
		t.Errorf("after one stall, a group holds %d jobs", size)
	}
	for range 20 {
		size = learn(size, 40*time.Millisecond)
	}
	if size != 1 {
		t.Errorf("when jobs stay slow, a group holds %d", size)
	}
}

func TestNoHistoryMakesAnUnsafePlan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, at := &policy{}, epoch
		t.Repeat(map[string]func(*rapid.T){
			"learn": func(t *rapid.T) {
				p.learn(at, sample{
					jobs: rapid.IntRange(0, maxGroup).Draw(t, "jobs"), trips: rapid.IntRange(0, 8).Draw(t, "trips"),
					took: durations(0, time.Minute).Draw(t, "took"), roundTrip: durations(0, callLimit).Draw(t, "round trip"),
				})
			},
			"conflict": func(*rapid.T) { p.conflicted(at) },
			"refusal":  func(*rapid.T) { p.refused(at) },
			"overrun":  func(*rapid.T) { p.overran() },
			"wait":     func(t *rapid.T) { at = at.Add(durations(0, 2*memory).Draw(t, "time")) },
			"": func(t *rapid.T) {
				size, _ := p.shape(at)
				pl := p.plan(at, size, time.Minute, rapid.Bool().Draw(t, "crowded"))
				switch m := pl.mode; {
				case size < 1 || size > maxGroup:
					t.Fatalf("a group of %d", size)
				case m.Relaxed || m.LockWait <= 0 || m.StatementLimit <= 0 || m.IdleLimit <= 0:
					t.Fatalf("unbounded or not durable: %+v", pl)
				case size == 1 && (m.Lock != NoLock || m.StatementLimit != time.Minute):
					t.Fatalf("a lone job is held to a group's rules: %+v", pl)
				case size > 1 && m.LockWait > groupLockWait, pl.impatient && !pl.guarded:
					t.Fatalf("a blocked job would hold its group: %+v", pl)
				}
			},
		})
	})
}
