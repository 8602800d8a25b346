package conformance_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/onceward/onceward"
)

func TestTheCallersTransactionDecides(t *testing.T) {
	each(t, func(w *world) {
		p, credits, broker := w.consuming(settings{}, apply)
		p.start()
		for _, key := range []string{"dropped", "kept"} {
			tx := p.transaction()
			w.must(tx.exec(insertEffect, "order "+key, 0))
			receipts, err := credits.SubmitTx(w.ctx, tx.joined, items(key, key)...)
			w.must(errors.Join(err, p.PublishTx(w.ctx, tx.joined, onceward.Event{Exchange: "events", RoutingKey: key})))
			w.equal("answers", answers(receipts), "new repeat")
			_, err = p.Get(w.ctx, receipts[0].ID)
			w.wantError(err, onceward.ErrNotFound)
			w.must(map[string]func() error{"dropped": tx.rollback, "kept": tx.commit}[key]())
		}
		p.completes(credits.ID("", "kept"))
		w.wantEffects("order kept", "kept")
		w.eventually("an empty outbox", func() bool { return w.count("outbox") == 0 })
		if events := broker.published("events"); len(events) != 1 || events[0].RoutingKey != "kept" {
			w.Errorf("published %+v", events)
		}
		p.completes(credits.submit("dropped"))
	})
}

func TestAConflictLeavesTheCallersTransactionUsable(t *testing.T) {
	each(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", apply)
		old := credits.submit("old")
		tx := p.transaction()
		receipts, err := credits.SubmitTx(w.ctx, tx.joined, append(items("old", "a", ""), item{Key: "old"})...)
		w.wantError(err, onceward.ErrInvalid)
		w.equal("answers", answers(receipts), "repeat new invalid conflict")
		w.must(errors.Join(tx.exec(insertEffect, "order", 0), tx.commit()))
		_, err = credits.SubmitTx(w.ctx, tx.joined, items("late")...)
		if err == nil {
			w.Error("a transaction that had ended took a job")
		}
		p.start()
		p.completes(old, receipts[1].ID)
		w.wantEffects("old", "a", "order")
	})
}

func TestSubmitTxLeavesTheCallersSettingsAlone(t *testing.T) {
	eachPostgres(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", apply)
		credits.submit("old")
		tx := p.transaction()
		w.must(tx.exec("SET LOCAL enable_nestloop = off"))
		settings := func() (all string) {
			w.must(tx.row("SELECT string_agg(name || '=' || setting, ' ') FROM pg_settings").Scan(&all))
			return all
		}
		before := settings()
		_, err := credits.SubmitTx(w.ctx, tx.joined, item{Key: "old"}, item{Key: "a"})
		w.wantError(err, onceward.ErrConflict)
		w.equal("unchanged", settings() == before, true)
	})
}

func TestAnOpenTransactionHoldsUpOnlyItsOwnKeys(t *testing.T) {
	eachPostgres(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", apply)
		p.start()
		held := numbered("held", 6)
		tx := w.open().transaction()
		_, err := credits.SubmitTx(w.ctx, tx.joined, items(held...)...)
		w.must(err)

		blocked := make(chan string, 1)
		go func() {
			receipts, _ := credits.SubmitAll(w.ctx, items(append(held, "beside")...)...)
			blocked <- answers(receipts)
		}()
		w.eventually("the free key of the blocked call", func() bool { return w.count("jobs") == 1 })
		p.completes(credits.ID("", "beside"), credits.submit("free"))
		brief, cancel := context.WithTimeout(w.ctx, 50*time.Millisecond)
		defer cancel()
		_, err = credits.Submit(brief, held[0], credit{1})
		w.wantError(err, context.DeadlineExceeded)

		w.must(tx.commit())
		w.equal("answers", <-blocked, "repeat repeat repeat repeat repeat repeat new")
		for _, key := range held {
			p.completes(credits.ID("", key))
		}
		w.wantEffects(append(held, "beside", "free")...)
	})
}

// Scans by time start from a watermark, which a slow transaction's rows fall behind.
func TestWorkThatCommitsLateIsFound(t *testing.T) {
	eachPostgres(t, func(w *world) {
		p, credits, broker := w.consuming(settings{}, apply)
		p.start()
		tx := p.transaction()
		_, err := credits.SubmitTx(w.ctx, tx.joined, items("late")...)
		w.must(errors.Join(err, p.PublishTx(w.ctx, tx.joined, onceward.Event{Exchange: "late"})))
		receipts, err := credits.SubmitAll(w.ctx, item{Key: "later", RunAt: time.Now().Add(1500 * time.Millisecond)})
		w.must(err)
		p.completes(receipts[0].ID)
		w.must(tx.commit())
		p.completes(credits.ID("", "late"))
		w.eventually("the event", func() bool { return len(broker.published("late")) == 1 })
	})
}

func TestSubmitTxUnderAnOldSnapshotNeverMisleads(t *testing.T) {
	eachPostgres(t, func(w *world) {
		p := w.open()
		credits := p.handle("credit", apply)
		tx := p.transaction()
		w.must(errors.Join(tx.exec("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"), tx.exec("SELECT 1")))
		credits.submit("a")
		receipts, err := credits.SubmitTx(w.ctx, tx.joined, items("a")...)
		w.wantError(err, onceward.ErrUnavailable)
		w.equal("receipts", len(receipts), 0)
	})
}
