package conformance_test

import (
	"strings"
	"testing"

	"github.com/onceward/onceward"
)

// With a pool of two there is one live transaction at a time, so each COMMIT travels with the next fence.
func TestAFailedCommitDoesNotTouchTheRunBehindIt(t *testing.T) {
	eachPostgres(t, func(w *world) {
		w.exec("CREATE TABLE seats (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
		p := w.open(settings{conns: 2})
		credits := p.handle("credit", p.inside(func(tx *transaction, j *job) error {
			var scans string
			if err := tx.row("SHOW enable_seqscan").Scan(&scans); err != nil {
				return err
			}
			w.equal("the planner's setting", scans, "on")
			switch kind, _, _ := strings.Cut(j.Key, "-"); kind {
			case "deferred":
				j.Queue("INSERT INTO seats VALUES (1), (1)")
			case "refused":
				j.Queue("INSERT INTO nowhere VALUES (1)")
			}
			return applyLive(tx, j)
		}), onceward.MaxAttempts(1))
		var keys, good []string
		for _, n := range numbered("", 20) {
			keys = append(keys, "deferred"+n, "good-a"+n, "refused"+n, "good-b"+n, "good-c"+n)
			good = append(good, "good-a"+n, "good-b"+n, "good-c"+n)
		}
		ids := credits.submitAll(keys...)
		p.start()
		for i, id := range ids {
			if strings.HasPrefix(keys[i], "good") {
				p.completes(id)
			} else {
				p.ends(id, onceward.Failed, 1)
			}
		}
		w.wantEffects(good...)
		w.equal("runs", credits.runs.total(), len(keys))
	})
}

func TestChainedTransactionsApplyEachMessageOnce(t *testing.T) {
	eachPostgres(t, func(w *world) {
		keys := numbered("k", 200)
		var brokers []*memoryBroker
		for range 2 {
			b := w.broker()
			p := w.open(settings{conns: 2, Config: onceward.Config{Broker: b}})
			p.handle("credit", p.inside(applyLive)).Consume(onceward.Source{Queue: payments})
			p.start()
			brokers = append(brokers, b)
		}
		race(2, func(i int) { brokers[i].send(keys...) })
		for _, b := range brokers {
			b.awaitAcks(len(keys))
		}
		w.wantEffects(keys...)
	})
}
