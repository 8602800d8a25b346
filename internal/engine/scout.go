package engine

import "time"

// scoutEvery bounds how long work that another process stored, or whose time has come, goes unseen.
const scoutEvery = 100 * time.Millisecond

// scout asks the database where there is work, in one round trip for all of a node's loops. Polling
// alone is correct: every other wake-up only saves time.
func (n *node) scout() {
	var mark watermark
	for n.health.await(n.ctx) == nil {
		at := n.e.now()
		if paused := n.look(mark.from(at), at); paused {
			mark = watermark{} // the first look after a resume must see every priority
		} else {
			mark.advance(at, at)
		}
		sleep(n.ctx, scoutEvery)
	}
}

// look reports whether any of the node's types is paused.
func (n *node) look(from, at Instant) (anyPaused bool) {
	var probes peeks
	for name, w := range n.workers {
		probes.add(name, at, w.sweepDelay())
	}
	var relays [4]int64
	var found []peek
	paused := map[string]bool{}
	if n.e.exec(n.ctx, Read, append(probes.stmts(from, func(p peek, _ Instant) { found = append(found, p) }),
		pausedTypes(paused),
		Stmt{Op: OpPeekRelays, Args: []any{from, at}, Scan: scanOne(&relays[0], &relays[1], &relays[2], &relays[3])},
	)...) != nil {
		return false // the heartbeat reports an outage
	}

	for i, relay := range []signal{n.notices, n.events, n.refusedEvents, n.intake} {
		if relays[i] != 0 {
			relay.send()
		}
	}
	for name, w := range n.workers {
		if paused[name] {
			anyPaused = true
			w.giveBack(w.takeQueue())
		} else {
			w.giveBack(w.takeSurplus())
		}
	}
	// The most urgent come first, so a worker that wakes at once has heard of them.
	for _, p := range found {
		switch w := n.workers[p.typ]; {
		case paused[p.typ]:
		case p.owner == suspect:
			w.suspected.Store(true)
			n.suspects.send()
		default:
			w.sweepSoon(p.priority)
		}
	}
	return anyPaused
}

// peek is a range of due rows that wait for a worker.
type peek struct {
	typ             string
	owner, priority int64
	until           Instant
}

type peeks []peek

// add covers all of a type's ranges. Ordinary jobs are left alone for delay.
func (ps *peeks) add(typ string, at Instant, delay time.Duration) {
	for priority := int64(MaxPriority); priority >= MinPriority; priority-- {
		p := peek{typ, unclaimed, priority, at}
		if priority == 0 {
			p.until = at.add(-delay)
		}
		*ps = append(*ps, p)
	}
	ps.addSuspects(typ, at)
}

func (ps *peeks) addSuspects(typ string, at Instant) {
	*ps = append(*ps, peek{typ, suspect, few, at}, peek{typ, suspect, lone, at})
}

// stmts reports each range that holds a row, with the time of its oldest.
func (ps peeks) stmts(from Instant, found func(peek, Instant)) []Stmt {
	if len(ps) == 0 {
		return nil
	}
	return []Stmt{{Op: OpPeek, Args: []any{
		from,
		column(ps, func(p peek) string { return p.typ }),
		column(ps, func(p peek) int64 { return p.owner }),
		column(ps, func(p peek) int64 { return p.priority }),
		column(ps, func(p peek) Instant { return p.until }),
		column(ps, func(p peek) int64 { return shelf(p.typ) }),
	}, Scan: func(r Row) error {
		var p peek
		var oldest Instant
		err := r.Scan(&p.typ, &p.owner, &p.priority, &oldest)
		if err == nil && oldest != 0 {
			found(p, oldest)
		}
		return err
	}}}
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
