package conformance_test

import (
	"testing"

	"github.com/onceward/onceward"
)

func TestImportedKeysAreNeverApplied(t *testing.T) {
	each(t, func(w *world) {
		p, credits, b := w.consuming(settings{}, apply)
		waiting := credits.submit("waiting")
		keys := append(numbered("old", 1100), "twice", "twice", "waiting", "")
		receipts, err := p.ImportKeys(w.ctx, "credit", "", keys)
		w.wantError(err, onceward.ErrState)
		w.equal("receipts", len(receipts), len(keys))
		for i, r := range receipts[:1102] {
			w.must(r.Err)
			w.equal("whether "+keys[i]+" is new", r.New, i != 1101)
		}
		w.equal("the waiting job", receipts[1102].ID, waiting)
		w.wantError(receipts[1103].Err, onceward.ErrInvalid)

		p.start()
		b.send(keys[0], keys[1099], "twice", "new")
		b.awaitAcks(4)
		receipt, err := credits.Submit(w.ctx, keys[1], credit{99})
		w.must(err)
		w.equal("whether an imported key is new", receipt.New, false)
		p.completes(waiting)
		w.wantEffects("new", "waiting")

		again, err := p.ImportKeys(w.ctx, "credit", "", []string{keys[0], "new", "waiting"})
		w.must(err)
		w.equal("new keys in a repeat", again[0].New || again[1].New || again[2].New, false)
		stats, err := p.Stats(w.ctx, "")
		w.must(err)
		w.equal("counts", stats.Types[0], onceward.TypeStats{Type: "credit", Completed: 1103, Duplicates: 3})

		_, err = p.ImportKeys(w.ctx, "debit", "", keys)
		w.wantError(err, onceward.ErrUnknownType)
	})
}

func TestImportRacesWithMessages(t *testing.T) {
	each(t, func(w *world) {
		p, _, b := w.consuming(settings{}, apply)
		p.start()
		keys := numbered("key", 300)
		b.send(keys...)
		var applied []string
		for i := len(keys); i > 0; i -= 20 {
			receipts, err := p.ImportKeys(w.ctx, "credit", "", keys[i-20:i])
			w.must(err)
			for k, r := range receipts {
				if !r.New {
					applied = append(applied, keys[i-20+k])
				}
			}
		}
		b.awaitAcks(len(keys))
		w.wantEffects(applied...)
	})
}
