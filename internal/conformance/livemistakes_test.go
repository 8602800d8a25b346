package conformance_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Asking for the transaction again runs what is queued, where a rollback to the savepoint would undo it.
func TestASavepointCannotSwallowAQueuedWrite(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		around := func(savepoint func(context.Context, *transaction) (undo func() error, err error)) scenario {
			return scenario{func(ctx context.Context, j *job) error {
				tx, err := p.live(ctx)
				if err != nil {
					return err
				}
				j.QueueOne("UPDATE accounts SET balance = 100 WHERE id = 1")
				undo, err := savepoint(ctx, tx)
				if err != nil {
					return err
				}
				// The attempt must fail even though the handler ignores every error.
				_, _ = p.live(ctx)
				_ = undo()
				return nil
			}, "after a savepoint"}
		}
		scenarios := map[string]scenario{"in SQL": around(func(_ context.Context, tx *transaction) (func() error, error) {
			return func() error { return tx.exec("ROLLBACK TO mine") }, tx.exec("SAVEPOINT mine")
		})}
		if w.backend == onPool {
			scenarios["nested"] = around(func(ctx context.Context, tx *transaction) (func() error, error) {
				inner, err := tx.native.(pgx.Tx).Begin(ctx)
				return func() error { return inner.Rollback(ctx) }, err
			})
		}
		p.play(scenarios)
		w.equal("balance", w.balance(1), 0)
	})
}
