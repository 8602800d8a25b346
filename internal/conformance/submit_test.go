package conformance_test

import (
	"testing"

	"github.com/onceward/onceward"
)

func TestAKeyIsAContract(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", apply)
		id := credits.submit("a")
		w.equal("id", id, credits.ID("", "a"))
		resubmit := func() {
			again, err := credits.Submit(w.ctx, "a", credit{1})
			w.must(err)
			w.equal("receipt", again, onceward.Receipt{ID: id})
			_, err = credits.Submit(w.ctx, "a", credit{2})
			w.wantError(err, onceward.ErrConflict)
		}
		resubmit()
		p.start()
		p.completes(id)
		resubmit()
		p.completes(credits.submit("b"))
		w.wantEffects("a", "b")
		w.equal("runs", credits.runs.of("a"), 1)
	})
}
