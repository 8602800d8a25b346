package engine

import (
	"context"
	"os"
	"time"
)

const (
	// silentBeats is how many of this node's beats another may miss before its claims are taken.
	silentBeats = 10
	beatLimit   = 5 * time.Second
	// beatSpacing keeps a burst of failing handlers from becoming a burst of heartbeats.
	beatSpacing = 20 * time.Millisecond
)

type claimRef struct{ owner, claim int64 }

// heartbeat keeps this node's row alive, and takes over from the nodes whose rows stand still.
func (n *node) heartbeat(ctx context.Context) {
	host, _ := os.Hostname()
	trouble := troubles{log: n.e.Logger}
	w := watch{interval: n.e.rig.Beat}
	for {
		began := time.Now()
		beats, held, err := n.beat(ctx, host)
		if ctx.Err() != nil {
			return
		}
		n.health.record(began, err == nil, err != nil && n.e.driver.Classify(err) != Contended)
		if err == nil {
			err = n.takeOver(ctx, w.silent(began, time.Now(), beats), held)
		} else {
			w.blind()
		}
		if err != nil && ctx.Err() == nil {
			trouble.report("the heartbeat failed; trying again", err)
		}
		sleep(ctx, beatSpacing)
		pause, cancel := context.WithTimeout(ctx, n.e.rig.Beat-beatSpacing)
		n.health.poke.wait(pause)
		cancel()
	}
}

// beat returns every process's count of beats, zero for one that holds claims and has no row.
func (n *node) beat(ctx context.Context, host string) (beats map[int64]int64, held []claimRef, err error) {
	ctx, cancel := context.WithTimeout(ctx, beatLimit)
	defer cancel()
	beats = map[int64]int64{}
	err = n.e.chore(ctx, Beat,
		Stmt{Op: OpBeat, Args: []any{n.id, host, int64(os.Getpid()), n.e.now()}},
		Stmt{Op: OpClaims, Scan: func(r Row) error {
			var c claimRef
			err := r.Scan(&c.owner, &c.claim)
			held, beats[c.owner] = append(held, c), 0
			return err
		}},
		Stmt{Op: OpBeats, Scan: func(r Row) error {
			var process, count int64
			err := r.Scan(&process, &count)
			beats[process] = count
			return err
		}})
	return beats, held, err
}

// takeOver releases the claims of dead processes, and this node's own that it has lost track of.
// A dead process keeps its row until its last claim is gone.
func (n *node) takeOver(ctx context.Context, dead map[int64]bool, held []claimRef) error {
	orphans := filter(held, func(c claimRef) bool { return c.owner == n.id && !n.claims.held(c.claim) })
	crashed := filter(held, func(c claimRef) bool { return dead[c.owner] })
	stmts := append(release(orphans, 0), release(crashed, 1)...)
	for _, c := range crashed {
		delete(dead, c.owner)
	}
	for process := range dead {
		stmts = append(stmts, Stmt{Op: OpRetire, Args: []any{[]int64{process}}})
	}
	if len(stmts) == 0 {
		return nil
	}
	if crashed != nil {
		n.e.Logger.Warn("taking over the jobs of a silent process")
	}
	return n.e.chore(ctx, Beat, stmts...)
}

func release(held []claimRef, crashes int64) []Stmt {
	if len(held) == 0 {
		return nil
	}
	return []Stmt{{Op: OpRelease, Args: []any{
		crashes, int64(suspectAt),
		column(held, func(c claimRef) int64 { return c.owner }),
		column(held, func(c claimRef) int64 { return c.claim }),
	}}}
}

// retire gives back this node's claims, with no crash counted, and removes its row. If the database
// is away, the node is taken for dead later.
func (n *node) retire() {
	limit := time.Second
	if n.health.well() {
		limit = beatLimit
	}
	ctx, cancel := context.WithTimeout(n.values, limit)
	defer cancel()
	_, held, _ := n.beat(ctx, "")
	own := filter(held, func(c claimRef) bool { return c.owner == n.id })
	if err := n.e.chore(ctx, LastBeat, append(release(own, 0), Stmt{Op: OpRetire, Args: []any{[]int64{n.id}}})...); err != nil {
		n.e.Logger.Warn("could not give back this process's claims; they will be taken over", "error", errorText(err))
	}
}

// watch judges other processes by their counts of beats and this one's own monotonic clock. Silence
// counts only while this node's beats succeed without a gap, so an outage convicts nobody.
type watch struct {
	interval time.Duration
	last     time.Time
	seen     map[int64]sighted
}

type sighted struct {
	beats int64
	since time.Time
}

func (w *watch) blind() { w.seen = nil }

// silent takes in a beat that ran from began to ended, and returns the processes that are dead.
func (w *watch) silent(began, ended time.Time, beats map[int64]int64) map[int64]bool {
	if ended.Sub(w.last) > 4*w.interval {
		w.blind()
	}
	dead, seen := map[int64]bool{}, map[int64]sighted{}
	for process, count := range beats {
		s, known := w.seen[process]
		if !known || s.beats != count {
			s = sighted{beats: count, since: ended}
		}
		if seen[process] = s; began.Sub(s.since) >= silentBeats*w.interval {
			dead[process] = true
		}
	}
	w.seen, w.last = seen, ended
	return dead
}
