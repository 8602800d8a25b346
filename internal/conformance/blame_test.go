package conformance_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"

	"github.com/onceward/onceward"
)

func TestALockWaitLongerThanTheTimeoutSpendsNoAttempt(t *testing.T) {
	eachPostgres(t, func(w *world) {
		const timeout = 800 * time.Millisecond
		tx := w.open().transaction()
		w.must(tx.exec("UPDATE accounts SET balance = 10 WHERE id = 1"))
		p := w.open()
		credits := p.handle("credit", statement("UPDATE accounts SET balance = balance + 1 WHERE id = 1"),
			onceward.Timeout(timeout), onceward.MaxAttempts(1))
		id := credits.submit("a")
		p.start()
		w.awaitBlocked()
		time.Sleep(3 * timeout)
		w.must(tx.commit())
		w.equal("failures", len(p.ends(id, onceward.Completed, 1).Failures), 0)
		w.equal("balance", w.balance(1), 11)
	})
}

// From Onceward's own database this code is an outage, which would spend no attempt.
func TestAnotherDatabasesTroubleSpendsAttempts(t *testing.T) {
	each(t, func(w *world) {
		trouble := fmt.Errorf("asking the warehouse: %w", &pgconn.PgError{Code: "53400"})
		p := w.open()
		permanent := p.handle("permanent", then(returning(onceward.Permanent(trouble))), onceward.MaxAttempts(2))
		plain := p.handle("plain", then(returning(trouble)), onceward.MaxAttempts(2))
		p.start()
		w.mentions(p.ends(permanent.submit("a"), onceward.Failed, 1).Error, "warehouse")
		w.mentions(p.ends(plain.submit("b"), onceward.Failed, 2).Error, "warehouse")
		w.equal("runs", []int{permanent.runs.total(), plain.runs.total()}, []int{1, 2})
		w.wantEffects()
	})
}

func TestANilDriverErrorFailsOnlyItsJob(t *testing.T) {
	each(t, func(w *world) {
		var fromPostgres, fromSQLite error = (*pgconn.PgError)(nil), (*sqlite.Error)(nil)
		w.open().play(map[string]scenario{
			"1": {returning(fromPostgres), "nil"},
			"2": {returning(fmt.Errorf("charging: %w", fromPostgres)), "nil"},
			"3": {returning(fromSQLite), "nil"},
			"4": {returning(fmt.Errorf("charging: %w", fromSQLite)), "nil"},
			"5": {returning(nil), ""},
		})
	})
}
