package engine

import (
	"context"
	"slices"
	"time"
)

// scanOne scans a result of at most one row.
func scanOne(dest ...any) func(Row) error {
	return func(r Row) error { return r.Scan(dest...) }
}

// callLimit bounds a call that should be quick, so that a black hole becomes an error.
const callLimit = 15 * time.Second

// exec runs stmts on a connection of their own.
func (e *Engine) exec(ctx context.Context, use Use, stmts ...Stmt) error {
	return e.use(ctx, use, func(ctx context.Context, conn Conn) error {
		_, err := conn.Run(ctx, stmts)
		return err
	})
}

func (e *Engine) use(ctx context.Context, use Use, f func(context.Context, Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	conn, err := e.driver.Acquire(ctx, use)
	if err != nil {
		return err
	}
	defer conn.Release()
	return f(ctx, conn)
}

var (
	// choreMode is for writes whose loss would cost only repeated work.
	choreMode    = Mode{LockWait: time.Second, IdleLimit: idleLimit, Relaxed: true}
	claimMode    = Mode{LockWait: time.Second, IdleLimit: idleLimit}
	operatorMode = Mode{IdleLimit: idleLimit}
)

// chore runs stmts as one transaction in choreMode.
func (e *Engine) chore(ctx context.Context, use Use, stmts ...Stmt) error {
	return e.exec(ctx, use, slices.Concat([]Stmt{{Op: OpBegin, Mode: &choreMode}}, stmts, []Stmt{{Op: OpCommit}})...)
}

// transact runs a transaction in steps. Each later step is built once the one before it has run.
func (e *Engine) transact(ctx context.Context, mode *Mode, first []Stmt, later ...func() []Stmt) error {
	return e.use(ctx, Write, func(ctx context.Context, conn Conn) error {
		stmts := append([]Stmt{{Op: OpBegin, Mode: mode}}, first...)
		for _, step := range later {
			if _, err := conn.Run(ctx, stmts); err != nil {
				return err
			}
			stmts = step()
		}
		_, err := conn.Run(ctx, append(stmts, Stmt{Op: OpCommit}))
		return err
	})
}

// persist repeats an operator's transaction until it gets its locks.
func (e *Engine) persist(ctx context.Context, try func() error) error {
	for tries := int64(1); ; tries++ {
		if err := try(); err == nil || e.driver.Classify(err) != Contended || !sleep(ctx, retryDelay(tries)) {
			return e.unavailable(err)
		}
	}
}

// reader is a Runner that borrows a connection for each call.
type reader struct{ *Engine }

func (r reader) Run(ctx context.Context, stmts []Stmt) (int, error) {
	return 0, r.exec(ctx, Read, stmts...)
}
