package conformance_test

import (
	"context"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

// cutShort is a caller's transaction whose context ends after a number of round trips. It refuses
// those that follow, because SQLite alone would carry on to the end.
type cutShort struct {
	onceward.Tx
	left   int
	cancel func()
}

func (c *cutShort) Run(ctx context.Context, stmts []engine.Stmt) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	at, err := c.Tx.Run(ctx, stmts)
	if c.left--; c.left == 0 {
		c.cancel()
	}
	return at, err
}

func TestASubmitTxThatIsCutShortLeavesNothing(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", apply)
		// Each pass gets one round trip further, until the call is whole.
		for trips := 1; ; trips++ {
			tx := p.transaction()
			w.must(tx.exec("UPDATE accounts SET balance = $1 WHERE id = 1", trips))
			ctx, cancel := context.WithCancel(w.ctx)
			_, err := credits.SubmitTx(ctx, &cutShort{tx.joined, trips, cancel}, inLine("a-0", "a-1")...)
			cancel()
			committed := tx.commit() == nil
			if err == nil {
				w.equal("the whole call committed", committed, true)
				w.equal("a call was cut after it had written", trips > 2, true)
				break
			}
			w.wantError(err, context.Canceled)
			w.equal("the caller committed", committed, !w.postgres())
			w.equal("the caller's own write is there", w.balance(1) == trips, committed)
			if jobs, due := w.count("jobs"), w.count("due"); jobs+due > 0 {
				w.Fatalf("a cut after %d round trips left %d jobs and %d due rows", trips, jobs, due)
			}
		}
		p.start()
		p.completes(credits.ID("", "a-0"), credits.ID("", "a-1"))
		w.wantEffects("a-0", "a-1")
	})
}
