package engine

import "time"

// scoutEvery bounds how long work that another process stored, or whose time has come, goes unseen.
const scoutEvery = 100 * time.Millisecond

// scout asks the database where there is work, in one round trip for all of a node's loops. Polling
// alone is correct: every other wake-up only saves time.
func (n *node) scout() {
	var mark watermark
	for n.health.await(n.ctx) == nil {
		at := now()
		_ = n.e.exec(n.ctx, Read, n.peeks(mark.from(at), at)...) // the heartbeat reports an outage
		mark.advance(at, at)
		sleep(n.ctx, scoutEvery)
	}
}

func (n *node) peeks(from, at Instant) []Stmt {
	stmts := []Stmt{{Op: OpPeekRelays, Args: []any{from, at}, Scan: func(r Row) error {
		var notices, events, refused, intake int64
		err := r.Scan(&notices, &events, &refused, &intake)
		for i, found := range []int64{notices, events, refused, intake} {
			if found != 0 {
				[]signal{n.notices, n.events, n.refusedEvents, n.intake}[i].send()
			}
		}
		return err
	}}}
	if len(n.workers) == 0 {
		return stmts
	}
	var types []string
	var owners []int64
	var untils []Instant
	for name, w := range n.workers {
		types, owners = append(types, name, name), append(owners, unclaimed, suspect)
		untils = append(untils, at.add(-w.sweepDelay()), at)
	}
	return append(stmts, Stmt{Op: OpPeek, Args: []any{from, types, owners, untils}, Scan: func(r Row) error {
		var name string
		var owner int64
		if err := r.Scan(&name, &owner); err != nil {
			return err
		}
		if w := n.workers[name]; owner == suspect {
			w.suspected.Store(true)
			n.suspects.send()
		} else {
			w.sweepSoon()
		}
		return nil
	}})
}

// watermark is where a scan by time may start, so that it does not wade through the rows that an old
// snapshot keeps from being cleaned up. Rows that commit late are found by a full scan each second.
type watermark struct {
	low, lastFull Instant
}

func (m *watermark) from(at Instant) Instant {
	if age := at.sub(m.lastFull); age >= 900*time.Millisecond || age < 0 {
		m.low, m.lastFull = dawn, at
	}
	return m.low
}

// advance notes that a scan left nothing before reached.
func (m *watermark) advance(reached, at Instant) {
	m.low = min(reached, at.add(-time.Second))
}
