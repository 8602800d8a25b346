package engine

import (
	"context"
	"errors"
	"slices"
	"time"
)

// A live transaction cannot share its commit, but it can share a round trip. When another run is
// waiting for a connection, that run sends this one's last statements and its COMMIT in front of its
// own fence, and keeps the connection. The price is that a fence which waits for a lock delays the news
// of that commit.

// maxChain is how long a connection passes from run to run. Others may be waiting for it at the pool.
const maxChain = 100 * time.Millisecond

// errNotReached stands for a fence that was not run, because the commit in front of it failed.
var errNotReached = errors.New("the transaction before it failed")

// handover is the end of a transaction, and what came of it.
type handover struct {
	from  *live
	ctx   context.Context
	stmts []Stmt

	at   int
	err  error
	done chan struct{}
}

// successors is where j's run may give or take a connection, or nil if it may not. A pool may reset
// sessions, which must not be skipped between tenants. A long job's fence may wait long, a lone writer
// has no round trip to save, and a probe could stop one run while another depends on it.
func (j *job) successors() chan *handover {
	if e := j.worker.n.e; j.tenant != "" || j.kind.long() || e.driver.Writers() == 1 || e.rig.Probe != nil {
		return nil
	}
	return j.worker.handovers
}

// chained is the Runner of a live transaction.
type chained struct{ *live }

func (l chained) Run(ctx context.Context, stmts []Stmt) (int, error) {
	if h := l.inherited; h != nil {
		l.inherited = nil
		return h.runBefore(stmts)
	}
	if stmts[len(stmts)-1].Op == OpCommit && time.Since(l.acquired) < maxChain && !slices.ContainsFunc(stmts, mayWait) {
		h := &handover{from: l.live, ctx: ctx, stmts: stmts, err: errNotReached, done: make(chan struct{})}
		select {
		case l.jobs[0].successors() <- h:
			<-h.done
			l.conn, l.handedOver = nil, true
			return h.at, h.err
		default:
		}
	}
	return l.conn.Run(ctx, stmts)
}

// mayWait reports a statement that can wait for another's lock, which would hold up the run that sent it.
func mayWait(s Stmt) bool { return s.Op == OpUser || s.Op == OpLockLines }

// runBefore runs the handed statements and then next, and returns what came of next. It keeps to the
// committing run's context, so that the end of the waiting run cannot cut the commit short.
func (h *handover) runBefore(next []Stmt) (int, error) {
	defer close(h.done)
	both := slices.Concat(h.stmts, next)
	at, err := h.from.conn.Run(h.ctx, both)
	own := copy(h.stmts, both)
	if err != nil && at < own {
		h.at, h.err = at, err
		return 0, errNotReached
	}
	h.at, h.err = own, nil
	return at - own, err
}
