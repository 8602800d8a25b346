package conformance_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/rabbitmq"
)

// eachDialect leaves out the second way of reaching PostgreSQL.
func eachDialect(t *testing.T, test func(*world)) { on(t, test, onSQLite, onPool) }

// volume is how many jobs a heavy test uses. The race detector slows SQLite far more than PostgreSQL.
func (w *world) volume(sqlite, postgres int) int {
	if w.postgres() {
		return postgres
	}
	return sqlite
}

// eachTransport runs a test with no broker and with RabbitMQ. The test uses the types "credit" and "debit".
func eachTransport(t *testing.T, test func(*world, settings)) {
	t.Parallel()
	t.Run("direct", func(t *testing.T) { eachDialect(t, func(w *world) { test(w, settings{}) }) })
	t.Run("rabbitmq", func(t *testing.T) {
		url := testenv.AMQP(t)
		eachDialect(t, func(w *world) {
			w.ownNoticeQueues(url)
			test(w, w.withRabbit(url))
		})
	})
}

func (w *world) withRabbit(url string) (s settings) {
	b, err := rabbitmq.New(rabbitmq.Config{URLs: []string{url}})
	w.must(err)
	w.Cleanup(func() { w.must(b.Close()) })
	s.Broker = b
	return s
}

// ownNoticeQueues gives the world queues of its own, and deletes them when the test ends.
func (w *world) ownNoticeQueues(url string) {
	w.open()
	installation := testenv.Name(w) // copies of one SQLite file would share their queues
	w.exec("UPDATE "+w.table("meta")+" SET installation = $1", installation)
	w.Cleanup(func() {
		conn, err := amqp.Dial(url)
		w.must(err)
		defer conn.Close()
		ch, err := conn.Channel()
		w.must(err)
		for _, typ := range []string{"credit", "debit"} {
			_, err := ch.QueueDelete("onceward."+installation+"."+typ, false, false, false)
			w.must(err)
		}
	})
}

// inLine makes items whose order key is their key up to its first dash.
func inLine(keys ...string) []item {
	all := items(keys...)
	for i := range all {
		all[i].OrderKey = lineOf(all[i].Key)
	}
	return all
}

func lineOf(key string) string {
	line, _, _ := strings.Cut(key, "-")
	return line
}

func (t jobType) submitItems(all ...item) (ids []onceward.ID) {
	t.w.Helper()
	receipts, err := t.SubmitAll(t.w.ctx, all...)
	t.w.must(err)
	for _, r := range receipts {
		ids = append(ids, r.ID)
	}
	return ids
}

func (t jobType) joinLine(keys ...string) []onceward.ID {
	t.w.Helper()
	return t.submitItems(inLine(keys...)...)
}

// runOrder notes the order in which each line's runs start, and fails the test if two overlap.
type runOrder struct {
	mu      sync.Mutex
	running map[string]string
	started map[string][]string
}

func newRunOrder() *runOrder {
	return &runOrder{running: map[string]string{}, started: map[string][]string{}}
}

func (o *runOrder) watch(w *world, h handler) handler {
	return func(ctx context.Context, j *job) error {
		line := lineOf(j.Key)
		o.mu.Lock()
		if other := o.running[line]; other != "" {
			w.Errorf("%s started while %s ran", j.Key, other)
		}
		o.running[line], o.started[line] = j.Key, append(o.started[line], j.Key)
		o.mu.Unlock()
		defer func() {
			o.mu.Lock()
			defer o.mu.Unlock()
			delete(o.running, line)
		}()
		return h(ctx, j)
	}
}

func (o *runOrder) of(line string) []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.started[line])
}

// turns counts a job's successive runs as one. A job whose commit is blocked may run again, in its place.
func (o *runOrder) turns(line string) []string { return slices.Compact(o.of(line)) }

func (w *world) awaitNoneDue() {
	w.Helper()
	w.eventually("every job to end", func() bool { return w.count("due") == 0 })
	w.equal("rows of lines", w.count("lines"), 0)
}

func (p *process) awaitRetrying(id onceward.ID) {
	p.w.Helper()
	p.w.eventually("a first failure", func() bool { return p.get(id).Status == onceward.Retrying })
}

func TestALineRunsInOrderAcrossTypesAndProcesses(t *testing.T) {
	eachTransport(t, func(w *world, s settings) {
		order, snoozes := newRunOrder(), &tally{}
		var credits, debits jobType
		for range 3 {
			p := w.open(s)
			h := order.watch(w, then(func(ctx context.Context, j *job) error {
				switch {
				case strings.HasSuffix(j.Key, "1") && j.Attempt == 1:
					return errDeclined
				case strings.HasSuffix(j.Key, "2") && snoozes.add(j.Key) == 1:
					return onceward.Snooze(10 * time.Millisecond)
				case strings.HasSuffix(j.Key, "3"):
					_, err := p.live(ctx)
					return err
				}
				return nil
			}))
			credits, debits = p.handle("credit", h), p.handle("debit", h)
			p.start()
		}
		var all []string
		lines := []string{"a", "b"}
		for i := range 7 {
			var batch []item
			for _, line := range lines {
				it := inLine(fmt.Sprint(line, "-", i))[0]
				if it.Priority = i%5 - 2; i == 4 {
					it.RunAt = time.Now().Add(300 * time.Millisecond)
				}
				all, batch = append(all, it.Key), append(batch, it)
			}
			[]jobType{credits, debits}[i%2].submitItems(batch...)
		}
		w.awaitNoneDue()
		w.wantEffects(all...)
		for _, line := range lines {
			w.equal("runs", order.of(line), strings.Fields(strings.ReplaceAll("x-0 x-1 x-1 x-2 x-2 x-3 x-4 x-5 x-6", "x", line)))
		}
	})
}

func TestAStuckJobHoldsOnlyItsOwnLine(t *testing.T) {
	each(t, func(w *world) {
		p, order := w.open(), newRunOrder()
		credits := p.handle("credit", order.watch(w, then(func(_ context.Context, j *job) error {
			switch {
			case j.Key != "a-0" || j.Attempt == 3:
				return nil
			case j.Attempt == 1:
				return onceward.RetryAfter(errDeclined, time.Hour)
			}
			return onceward.Permanent(errDeclined)
		})))
		p.start()
		a := credits.joinLine("a-0", "a-1", "a-2", "a-3")
		p.awaitRetrying(a[0])
		p.completes(credits.joinLine("b-0", "b-1")...)
		p.completes(credits.submitItems(item{Key: "other", Tenant: "acme", OrderKey: "a"})...)

		holder, err := p.Holder(w.ctx, "", "a")
		w.must(err)
		w.equal("the holder", []any{holder.ID, holder.OrderKey, holder.WaitingFor}, []any{a[0], "a", onceward.ID{}})
		w.equal("what the last waits for", p.get(a[3]).WaitingFor, a[0])
		_, err = p.Holder(w.ctx, "", "b")
		w.wantError(err, onceward.ErrNotFound)

		// A job that is cancelled and retried goes to the tail. One that is retrying keeps its place.
		_, err = p.Cancel(w.ctx, a[1])
		w.must(err)
		back, err := p.Retry(w.ctx, a[1])
		w.must(err)
		w.equal("what the retried job waits for", back.WaitingFor, a[0])
		late := credits.submitItems(item{Key: "a-4", OrderKey: "a", RunAt: time.Now().Add(time.Hour)})[0]
		_, err = p.Retry(w.ctx, a[0])
		w.must(err)
		p.completes(a[1:]...)

		p.ends(a[0], onceward.Failed, 2)
		back, err = p.Retry(w.ctx, a[0])
		w.must(err)
		w.equal("what the failed job waits for", back.WaitingFor, late)
		_, err = p.Retry(w.ctx, a[0])
		w.wantError(err, onceward.ErrState)
		_, err = p.Cancel(w.ctx, late)
		w.must(err)
		p.ends(a[0], onceward.Completed, 3)
		w.equal("runs", order.of("a"), []string{"a-0", "a-0", "a-2", "a-3", "a-1", "a-0"})
		w.awaitNoneDue()
	})
}

func TestARunningJobKeepsItsLine(t *testing.T) {
	eachDialect(t, func(w *world) {
		p, started, release := w.open(), w.latch(), w.latch()
		credits := p.handle("credit", then(func(context.Context, *job) error { started.open(); release.pass(); return nil }))
		p.start()
		ids := credits.joinLine("a-0", "a-1")
		started.await("the first run")
		_, err := p.Cancel(w.ctx, ids[0])
		w.wantError(err, onceward.ErrState)
		release.open()
		p.completes(ids...)
	})
}

func TestFollowUpsJoinTheTail(t *testing.T) {
	each(t, func(w *world) {
		p, order := w.open(), newRunOrder()
		var credits jobType
		credits = p.handle("credit", order.watch(w, func(ctx context.Context, j *job) (err error) {
			switch j.Key {
			case "a-0":
				credits.Queue(j, inLine("a-2", "b-0", "a-3", "a-1", "b-1")...)
			case "a-3": // the last in its line
				credits.Queue(j, inLine("a-4", "a-5")...)
				_, err = p.live(ctx)
			}
			return err
		}))
		credits.joinLine("a-0", "a-1")
		p.start()
		w.awaitNoneDue()
		w.equal("runs", order.of("a"), []string{"a-0", "a-1", "a-2", "a-3", "a-4", "a-5"})
		w.equal("runs", order.of("b"), []string{"b-0", "b-1"})
	})
}

func TestThousandsSubmittedAtOnceKeepTheirOrder(t *testing.T) {
	eachDialect(t, func(w *world) {
		lines, each := w.volume(10, 300), 7
		p, order := w.open(), newRunOrder()
		credits := p.handle("credit", order.watch(w, apply))
		p.start()
		var keys []string
		for i := range lines * each {
			keys = append(keys, fmt.Sprintf("%d-%03d", i%lines, i/lines))
		}
		credits.joinLine(keys...)
		w.awaitNoneDue()
		w.wantEffects(keys...)
		for line := range lines {
			w.equal("runs", order.turns(fmt.Sprint(line)), numbered(fmt.Sprint(line), each))
		}
	})
}

func TestAMessageWaitsForASlowCommitInItsLine(t *testing.T) {
	eachPostgres(t, func(w *world) {
		b, order, held, release := w.broker(), newRunOrder(), w.latch(), w.latch()
		p := w.open(settings{Broker: b, Probe: func(at engine.Point, jobs []engine.Sighting) {
			if at == engine.BeforeFence && jobs[0].Key == "a-0" {
				held.open()
				release.pass()
			}
		}})
		p.handle("credit", order.watch(w, apply)).Consume(onceward.Source{Queue: payments, OrderKey: "header:line"})
		p.start()
		b.sendInLine("a-0")
		held.await("the first commit")
		b.sendInLine("a-1", "b-0")
		w.eventually("the other line", func() bool { return order.of("b") != nil })
		release.open()
		b.awaitAcks(3)
		w.awaitNoneDue()
		w.equal("runs", order.of("a"), []string{"a-0", "a-1"})
	})
}

func (b *memoryBroker) sendInLine(keys ...string) {
	for _, key := range keys {
		b.deliver(onceward.Message{MessageID: key, Headers: map[string]string{"line": lineOf(key)}, Body: []byte("{}")})
	}
}

func TestNoJobOvertakesOneThatAnOutageLeftUnstored(t *testing.T) {
	on(t, func(w *world) {
		proxy := w.proxy()
		p := w.open(settings{via: proxy, Probe: func(at engine.Point, jobs []engine.Sighting) {
			if at == engine.AfterFence && jobs[0].Key == "a-000" {
				proxy.Cut()
			}
		}})
		_, err := p.handle("credit", apply).SubmitAll(w.ctx, inLine(numbered("a", 1100)...)...)
		w.wantError(err, onceward.ErrUnavailable)
		w.equal("jobs stored", w.count("jobs"), 0)
	}, onPool)
}

// Each submission races with the end of the job before it, when the line is about to close.
func TestJoiningAsTheLineEmptiesStrandsNothing(t *testing.T) {
	eachPostgres(t, func(w *world) {
		const lines, each = 6, 25
		p, order := w.open(), newRunOrder()
		ran := map[string]chan struct{}{}
		for line := range lines {
			ran[fmt.Sprint(line)] = make(chan struct{}, each)
		}
		credits := p.handle("credit", order.watch(w, func(_ context.Context, j *job) error {
			ran[lineOf(j.Key)] <- struct{}{}
			return nil
		}))
		p.start()
		race(lines, func(i int) {
			for _, key := range numbered(fmt.Sprint(i), each) {
				if _, err := credits.SubmitAll(w.ctx, inLine(key)...); err != nil {
					w.Error(err)
				}
				select {
				case <-ran[lineOf(key)]:
				case <-w.ctx.Done():
					w.Errorf("%s never ran", key)
					return
				}
			}
		})
		w.awaitNoneDue()
	})
}

func TestTheCallersCommitDecidesThePlace(t *testing.T) {
	each(t, func(w *world) {
		p, order := w.open(), newRunOrder()
		credits := p.handle("credit", order.watch(w, apply))
		credits.joinLine("a-0")
		for _, key := range []string{"a-undone", "b-undone", "a-1"} {
			tx := p.transaction()
			_, err := credits.SubmitTx(w.ctx, tx.joined, inLine(key)...)
			w.must(err)
			if key == "a-1" {
				w.must(tx.commit())
			} else {
				w.must(tx.rollback())
			}
		}
		credits.joinLine("a-2")
		p.start()
		w.awaitNoneDue()
		w.equal("runs", order.of("a"), []string{"a-0", "a-1", "a-2"})
		w.wantEffects("a-0", "a-1", "a-2")
	})
}

func TestAnOldSnapshotStrandsNoJob(t *testing.T) {
	eachPostgres(t, func(w *world) {
		p, order := w.open(), newRunOrder()
		credits := p.handle("credit", order.watch(w, apply))
		snapshot := func() *transaction {
			tx := p.transaction()
			w.must(tx.exec("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
			w.must(tx.exec("SELECT 1 FROM accounts"))
			return tx
		}
		// The line has grown since the snapshot, so the place that it shows is taken.
		tx := snapshot()
		first := credits.joinLine("a-0")
		_, err := credits.SubmitTx(w.ctx, tx.joined, inLine("a-stale")...)
		w.mentions(err, "40001")
		w.must(tx.rollback())

		// The line has closed since the snapshot, which still shows its head.
		tx = snapshot()
		p.start()
		p.completes(first...)
		_, err = credits.SubmitTx(w.ctx, tx.joined, inLine("a-1")...)
		w.must(err)
		w.must(tx.commit())
		w.awaitNoneDue()
		w.equal("runs", order.of("a"), []string{"a-0", "a-1"})
	})
}

func TestAnOpenTransactionHoldsOnlyItsOwnLine(t *testing.T) {
	eachPostgres(t, func(w *world) {
		p, order := w.open(), newRunOrder()
		credits := p.handle("credit", order.watch(w, apply))
		credits.joinLine("a-0", "b-0")
		tx := w.open().transaction()
		_, err := credits.SubmitTx(w.ctx, tx.joined, inLine("a-1")...)
		w.must(err)
		p.start()

		var blocked sync.WaitGroup
		defer blocked.Wait()
		blocked.Go(func() {
			if _, err := credits.SubmitAll(w.ctx, inLine("a-2", "c-0", "a-3", "c-1")...); err != nil {
				w.Error(err)
			}
		})
		p.completes(credits.joinLine("b-1", "b-2")...)
		w.eventually("the other lines", func() bool { return w.number("SELECT count(*) FROM effects") >= 5 })
		w.wantEffects("b-0", "b-1", "b-2", "c-0", "c-1")

		w.must(tx.commit())
		blocked.Wait()
		w.awaitNoneDue()
		w.equal("runs", order.turns("a"), numberedPlain("a", 4))
		p.completes(credits.ID("", "a-0"))
	})
}

func numberedPlain(line string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint(line, "-", i))
	}
	return keys
}

func TestMessagesKeepQueueOrderAmongTheirCopies(t *testing.T) {
	eachDialect(t, func(w *world) {
		b, order := w.broker(), newRunOrder()
		p := w.open(settings{Broker: b})
		p.handle("credit", order.watch(w, apply)).Consume(onceward.Source{Queue: payments, OrderKey: "header:line"})
		p.start()
		lines, each := w.volume(4, 20), 6
		for range 2 {
			for i := range lines * each {
				b.sendInLine(fmt.Sprint(i%lines, "-", i/lines))
			}
		}
		b.awaitAcks(2 * lines * each)
		w.awaitNoneDue()
		var all []string
		for line := range lines {
			keys := numberedPlain(fmt.Sprint(line), each)
			w.equal("runs", order.turns(fmt.Sprint(line)), keys)
			all = append(all, keys...)
		}
		w.wantEffects(all...)
	})
}
