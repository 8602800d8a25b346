package conformance_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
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

// answer sums up a receipt.
func answer(r onceward.Receipt) string {
	switch {
	case errors.Is(r.Err, onceward.ErrConflict):
		return "conflict"
	case errors.Is(r.Err, onceward.ErrInvalid):
		return "invalid"
	case r.Err != nil:
		return r.Err.Error()
	case r.New:
		return "new"
	}
	return "repeat"
}

func answers(receipts []onceward.Receipt) string {
	var all []string
	for _, r := range receipts {
		all = append(all, answer(r))
	}
	return strings.Join(all, " ")
}

func TestBulkItemsSucceedOrFailOneByOne(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", apply)
		credits.submit("old")
		receipts, err := credits.SubmitAll(w.ctx, append(items("a", "a", "old", ""),
			item{Key: "a", Payload: credit{2}}, item{Key: "old", Payload: credit{2}}, item{Key: "b", Payload: credit{5}})...)
		w.wantError(err, onceward.ErrInvalid)
		w.equal("answers", answers(receipts), "new repeat repeat invalid conflict conflict new")
		receipts, err = credits.SubmitAll(w.ctx)
		w.equal("an empty call", []any{len(receipts), err}, []any{0, nil})

		p.start()
		p.completes(credits.ID("", "old"), credits.ID("", "a"), credits.ID("", "b"))
		w.wantEffects("old", "a", "b")
		w.equal("total", w.number("SELECT sum(amount) FROM effects"), 7)
	})
}

func TestTheFirstItemWinsInABulkLargerThanAGroup(t *testing.T) {
	eachPostgres(t, func(w *world) {
		credits := w.open().handle("credit", apply)
		// The last key of the first group is the first of the second, which is small and so commits sooner.
		all := append(items(numbered("k", 1024)...), item{Key: "k-1023", Payload: credit{2}})
		receipts, _ := credits.SubmitAll(w.ctx, all...)
		w.equal("answers", answers(receipts[1023:]), "new conflict")
		w.equal("jobs", w.count("jobs"), 1024)
	})
}

func TestRacingSubmissionsOfAKeyHaveOneWinner(t *testing.T) {
	each(t, func(w *world) {
		apps := []*process{w.open(), w.open()}
		types := []jobType{apps[0].handle("credit", apply), apps[1].handle("credit", apply)}
		apps[0].start()
		apps[1].start()
		keys := numbered("k", 2)
		for _, key := range keys {
			var got tally
			race(32, func(i int) {
				r, err := types[i%2].Submit(w.ctx, key, credit{i / 16})
				r.Err = err
				got.add(answer(r))
			})
			w.equal("answers", got.counts, map[string]int{"new": 1, "repeat": 15, "conflict": 16})
			apps[0].completes(types[0].ID("", key))
		}
		w.wantEffects(keys...)
		w.equal("runs", types[0].runs.total()+types[1].runs.total(), len(keys))
	})
}

func TestBulksInOppositeOrdersDoNotDeadlock(t *testing.T) {
	each(t, func(w *world) {
		types := []jobType{w.open().handle("credit", apply), w.open().handle("credit", apply)}
		keys := numbered("k", 100)
		var got tally
		race(2, func(i int) {
			all := items(keys...)
			if i == 1 {
				slices.Reverse(all)
			}
			receipts, _ := types[i].SubmitAll(w.ctx, all...)
			for _, r := range receipts {
				got.add(answer(r))
			}
		})
		w.equal("answers", got.counts, map[string]int{"new": 100, "repeat": 100})
	})
}

func TestConcurrentSubmissionsShareCommits(t *testing.T) {
	each(t, func(w *world) {
		const callers = 64
		var seen tally
		all := w.latch()
		p := w.open(settings{Probe: func(at engine.Point, _ []engine.Sighting) {
			all.pass()
			seen.add(string(at))
		}})
		credits := p.handle("credit", apply, onceward.Validate(func([]byte) error {
			if seen.add("caller") == callers {
				all.open()
			}
			return nil
		}))
		keys := numbered("k", callers)
		race(callers, func(i int) {
			_, err := credits.Submit(w.ctx, keys[i], credit{1})
			w.wantError(err, nil)
		})
		w.equal("jobs", w.count("jobs"), callers)
		if commits := seen.of(string(engine.AfterCommit)); commits > callers/4 {
			w.Errorf("%d submissions took %d commits", callers, commits)
		}
	})
}

func TestPayloadsAreComparedByMeaning(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		raw := onceward.Handle(p.App, "raw", func(_ context.Context, j *onceward.Job[[]byte]) error {
			j.SetResult(j.Payload)
			return nil
		})
		p.start()
		for key, c := range map[string]struct{ first, second, want string }{
			"layout":    {`{"a": 100, "b": "é"}`, "\ufeff{\r\n\"b\":\"\\u00e9\",\"a\":1e2}\r\n", "repeat"},
			"decimals":  {`100`, `100.0`, "repeat"},
			"precision": {`9007199254740992`, `9007199254740993`, "conflict"},
			"order":     {`[1,2]`, `[2,1]`, "conflict"},
			"null":      {`{"a":1}`, `{"a":1,"b":null}`, "conflict"},
			"text":      {`{"a":1}`, `{"a":"1"}`, "conflict"},
			"binary":    {"\x00\xff", "\x00\xff", "repeat"},
			"bytes":     {"\x00\xff", "\x00\xfe", "conflict"},
			"empty":     {"", "", "repeat"},
			"filled":    {"", "null", "conflict"},
		} {
			receipts, _ := raw.SubmitAll(w.ctx, onceward.Item[[]byte]{Key: key, Payload: []byte(c.first)})
			second, _ := p.Submit(w.ctx, onceward.Submission{Type: "raw", Key: key, Payload: []byte(c.second)})
			w.equal(key, answers(append(receipts, second)), "new "+c.want)
			r := p.ends(second.ID, onceward.Completed, 1)
			w.equal(key+" as stored", r.Payload, []byte(c.first))
			w.equal(key+" as handled", string(r.Result), `"`+base64.StdEncoding.EncodeToString([]byte(c.first))+`"`)
		}
	})
}

func TestAnAddedFieldIsNoConflict(t *testing.T) {
	type withNote struct {
		Amount int    `json:"amount"`
		Note   string `json:"note"`
	}
	each(t, func(w *world) {
		old := w.open()
		id := old.handle("credit", apply).submit("a")
		old.start()
		old.completes(id)
		receipts, _ := onceward.Declare[withNote](w.open().App, "credit").SubmitAll(w.ctx,
			onceward.Item[withNote]{Key: "a", Payload: withNote{Amount: 1}},
			onceward.Item[withNote]{Key: "a", Payload: withNote{Amount: 1, Note: "gift"}},
			onceward.Item[withNote]{Key: "a", Payload: withNote{Amount: 2}})
		w.equal("answers", answers(receipts), "repeat conflict conflict")
	})
}

func TestCompareIgnoresAnEnvelope(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		p.handle("credit", apply, onceward.Compare("/amount"))
		var receipts []onceward.Receipt
		for _, body := range []string{`{"amount":1,"sent":1}`, `{"amount":1,"sent":2}`, `{"amount":2,"sent":1}`} {
			r, _ := p.Submit(w.ctx, onceward.Submission{Type: "credit", Key: "a", Payload: []byte(body)})
			receipts = append(receipts, r)
		}
		w.equal("answers", answers(receipts), "new repeat conflict")
	})
}

func TestTenantsAndTypesKeepKeysApart(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		named := func(_ context.Context, j *job) error {
			j.Queue(insertEffect, j.Tenant+"|"+j.Type+"|"+j.Key, j.Payload.Amount)
			return nil
		}
		credits, refunds := p.handle("credit", named), p.handle("refund", named)
		p.start()
		receipts, err := credits.SubmitAll(w.ctx, item{Key: "a"}, item{Tenant: "x", Key: "a", Payload: credit{1}},
			item{Tenant: "X", Key: "a", Payload: credit{2}}, item{Key: "A"}, item{Key: "a "})
		w.must(err)
		for _, r := range receipts {
			p.completes(r.ID)
		}
		p.completes(refunds.submit("a"))
		w.wantEffects("|credit|a", "x|credit|a", "X|credit|a", "|credit|A", "|credit|a ", "|refund|a")
	})
}

func TestOddKeysStayText(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		keys := []string{"'; DROP TABLE effects; --", `{"a",b}\`, "NULL", "007", "1e2", "é", "e\u0301", "💶", "a\nb", strings.Repeat("k", 255)}
		credits := p.handle("credit", apply)
		tx := p.transaction()
		_, err := credits.SubmitTx(w.ctx, tx.joined, items(keys[:5]...)...)
		w.must(errors.Join(err, tx.commit()))
		credits.submitAll(keys[5:]...)
		p.start()
		for _, key := range keys {
			w.equal("key", p.ends(credits.ID("", key), onceward.Completed, 1).Key, key)
		}
		w.wantEffects(keys...)
	})
}

func TestBadSubmissionsStoreNothing(t *testing.T) {
	each(t, func(w *world) {
		p := w.open(settings{MaxPayload: 64})
		p.handle("credit", apply)
		p.handle("strict", apply, onceward.Validate(func([]byte) error { return errDeclined }))
		p.handle("fragile", apply, onceward.Validate(func([]byte) error { panic("oops") }))
		type submission = onceward.Submission
		for _, c := range []struct {
			submission
			want error
		}{
			{submission{Type: "credit"}, onceward.ErrInvalid},
			{submission{Type: "credit", Key: strings.Repeat("k", 256)}, onceward.ErrInvalid},
			{submission{Type: "credit", Key: "a\x00b"}, onceward.ErrInvalid},
			{submission{Type: "credit", Key: "\xff"}, onceward.ErrInvalid},
			{submission{Type: "credit", Key: "a", Tenant: "\xff"}, onceward.ErrInvalid},
			{submission{Type: "credit", Key: "a", RunAt: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)}, onceward.ErrInvalid},
			{submission{Type: "credit", Key: "a", Payload: make([]byte, 65)}, onceward.ErrTooLarge},
			{submission{Type: "debit", Key: "a"}, onceward.ErrUnknownType},
			{submission{Type: "strict", Key: "a"}, onceward.ErrRejected},
			{submission{Type: "fragile", Key: "a"}, onceward.ErrRejected},
		} {
			_, err := p.Submit(w.ctx, c.submission)
			w.wantError(err, c.want)
		}
		_, err := onceward.Declare[float64](p.App, "number").Submit(w.ctx, "a", math.NaN())
		w.wantError(err, onceward.ErrInvalid)
		ended, cancel := context.WithCancel(w.ctx)
		cancel()
		_, err = p.Submit(ended, submission{Type: "credit", Key: "a"})
		w.wantError(err, context.Canceled)
		w.equal("jobs", w.count("jobs"), 0)
	})
}

func TestAPayloadAtTheLimitArrivesWhole(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		body := bytes.Repeat([]byte{0, 0xff}, p.MaxPayload()/2)
		raw := onceward.Handle(p.App, "raw", func(_ context.Context, j *onceward.Job[[]byte]) error {
			j.SetResult(bytes.Equal(j.Payload, body))
			return nil
		})
		r, err := raw.Submit(w.ctx, "a", body)
		w.must(err)
		p.start()
		w.equal("whole", string(p.wait(r.ID).Result), "true")
	})
}

func TestAHandlerCannotWriteOutsideItsCommit(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		other := p.handle("other", apply)
		credits := p.handle("credit", then(func(ctx context.Context, j *job) error {
			tx, err := p.live(ctx)
			if err != nil {
				return err
			}
			_, plain := other.Submit(ctx, "b", credit{1})
			_, joined := other.SubmitTx(ctx, tx.joined, items("c")...)
			_, cancelled := p.Cancel(ctx, j.ID)
			for _, err := range []error{plain, joined, cancelled, p.PublishTx(ctx, tx.joined, onceward.Event{})} {
				w.mentions(err, "a handler cannot")
			}
			return nil
		}))
		p.start()
		p.completes(credits.submit("a"))
		w.equal("jobs and events", []int{w.count("jobs"), w.count("outbox")}, []int{1, 0})
	})
}
