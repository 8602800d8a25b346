package ledger_test

import (
	"net/http"
	"testing"

	"github.com/onceward/onceward/internal/service/servetest"
)

func TestACreditAppliesOnceAcrossRestarts(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		for _, want := range []int{http.StatusAccepted, http.StatusOK} {
			s := servetest.Start(t, servetest.Options{File: "onceward.toml", Database: db})
			if a := s.Run("credit", "payment-42", `{"account": 7, "amount": 100}`); a.Code != want || a.Status != "completed" {
				t.Errorf("got %d %s, want %d", a.Code, a.Body, want)
			}
			if a := s.Submit("credit", "half", `{"account": 7, "amount": 0.5}`); a.Code != http.StatusUnprocessableEntity {
				t.Errorf("half a cent: %d %s", a.Code, a.Body)
			}
			s.Submit("credit", "stranger", `{"account": 99, "amount": 5}`)
			s.Await("key=stranger&status=retrying", nil)
			if err := s.Stop(); err != nil {
				t.Error(err)
			}
		}
		db.Expect(t, "SELECT op FROM ledger", "payment-42")
		db.Expect(t, "SELECT id || '=' || balance FROM accounts WHERE balance <> 0", "7=100")
	})
}
