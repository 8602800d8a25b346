package oncewardtest

import (
	"sync/atomic"
	"time"
)

// Clock is a time that moves only in a Harness's Drain and Advance. As an Option it replaces the
// Harness's own clock, which starts at the real time.
type Clock struct{ micros atomic.Int64 }

// NewClock returns a clock that reads start, to the microsecond.
func NewClock(start time.Time) *Clock {
	c := &Clock{}
	c.micros.Store(start.UnixMicro())
	return c
}

// Now can stand in for time.Now in the code under test. It is safe for concurrent use.
func (c *Clock) Now() time.Time { return time.UnixMicro(c.micros.Load()).UTC() }

func (c *Clock) reach(t time.Time) { c.micros.Store(max(c.micros.Load(), t.UnixMicro())) }

func (c *Clock) apply(h *Harness) { h.clock = c }
