package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/faultnet"
	"github.com/onceward/onceward/internal/testenv"
)

// rideOutOutage takes the database away for ten seconds in mid-run. Its handlers read from the
// database and pass on its errors.
func rideOutOutage(t *testing.T, s *site, takeAway func() (bringBack func())) {
	const operations, stored = 2000, 500
	var deliveries atomic.Int64
	app := s.appWith(s.store(), func(at engine.Point, jobs []engine.Sighting) {
		if at == engine.Delivered && jobs[0].Key != "" {
			deliveries.Add(1)
		}
	})
	queue, away := s.mq.queue(quorum), make(chan struct{})
	credits := onceward.Handle(app, "credit", func(ctx context.Context, job *onceward.Job[credit]) error {
		if job.Payload.Amount%100 == 0 {
			<-away
			if _, err := app.Get(ctx, job.ID); err != nil && !errors.Is(err, onceward.ErrNotFound) {
				return err
			}
		}
		return applyCredit(ctx, job)
	}).Consume(onceward.Source{Queue: queue})
	_, err := credits.SubmitAll(t.Context(), items(0, stored)...)
	must(t, err)
	stop := s.run(app)
	s.mq.send(queue, messages(stored, operations/2)...)
	s.awaitLedger(stored + 100)

	bringBack := takeAway()
	close(away)
	s.mq.send(queue, messages(operations/2, operations)...)
	time.Sleep(outageLength)
	bringBack()
	back := time.Now()
	s.awaitLedger(operations)
	t.Logf("all applied %.1f s after the database's return", time.Since(back).Seconds())
	stop()
	s.wantSettled(operations)
	s.mq.wantEmpty(queue)
	equal(t, "deliveries", deliveries.Load(), operations-stored)
}

const outageLength = 10 * time.Second

// A SQLite file is away when another program holds its write lock.
func TestSQLiteLockedForTenSeconds(t *testing.T) {
	t.Parallel()
	s := newSite(t, sqliteFile(t), testenv.AMQP(t))
	rideOutOutage(t, s, func() func() {
		tx := s.begin()
		return func() { must(t, tx.Rollback()) }
	})
}

func TestPostgresSilentForTenSeconds(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), testenv.AMQP(t))
	proxy := newProxy(t, s.database)
	s.database = proxy.URL()
	rideOutOutage(t, s, func() func() {
		proxy.Blackhole()
		return proxy.Restore
	})
}

func TestJobsRunWhileTheBrokerIsDown(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		proxy, events := newProxy(t, s.broker), s.mq.queue(classic)
		s.broker = proxy.URL()
		proxy.Refuse()
		srv, jobs := s.serve(s.config(creditSQL+publishCredits(events))), 0
		completeWithoutBroker := func() {
			job := srv.accept(operation(jobs))
			jobs++
			testenv.Eventually(t, "the job to complete", func() bool { return srv.get(job).Status == "completed" })
			equal(t, "/readyz", srv.get("/readyz").code, http.StatusOK)
			s.wantCount("{ns}outbox", 1)
			proxy.Restore()
			s.awaitNone("{ns}outbox")
		}
		completeWithoutBroker()
		for _, outage := range []func(*faultnet.Proxy){
			func(p *faultnet.Proxy) { p.Refuse(); p.Cut() },
			(*faultnet.Proxy).Blackhole,
		} {
			s.mq.awaitConsumers(s.creditNotices(), 1)
			outage(proxy)
			completeWithoutBroker()
		}
		srv.terminate()
		s.wantSettled(jobs)
		equal(t, "distinct events", len(byMessageID(s.mq.takeAll(events))), jobs)
	})
}

// Each node is a proxy in front of the one broker.
func TestListOfNodesFailsOver(t *testing.T) {
	t.Parallel()
	s := newSite(t, sqliteFile(t), testenv.AMQP(t))
	nodes := []*faultnet.Proxy{newProxy(t, s.broker), newProxy(t, s.broker), newProxy(t, s.broker)}
	for _, node := range nodes {
		node.Refuse()
	}
	queue, events := s.mq.queue(quorum), s.mq.queue(classic)
	s.broker = ""
	srv := s.serve(s.config(fmt.Sprintf("broker = [%q, %q, %q]\n", nodes[0].URL(), nodes[1].URL(), nodes[2].URL()) +
		consumeCredits(queue) + publishCredits(events)))
	const each = 100
	for i, n := range []int{2, 0, 1} {
		nodes[n].Restore()
		s.mq.send(queue, messages(i*each, (i+1)*each)...)
		s.awaitLedger((i + 1) * each)
		s.awaitNone("{ns}outbox")
		nodes[n].Refuse()
		nodes[n].Cut()
	}
	srv.terminate()
	s.wantSettled(3 * each)
	equal(t, "distinct events", len(byMessageID(s.mq.takeAll(events))), 3*each)
}

// A cut can fall anywhere: in a claim, between a commit and its reply, or before an acknowledgement.
func TestConnectionsCutAtRandom(t *testing.T) {
	t.Parallel()
	const operations, stored, cuts = 3000, 1000, 10
	s := newSite(t, testenv.Postgres(t), testenv.AMQP(t))
	random, queue, events := seeded(t), s.mq.queue(classic), s.mq.queue(classic)
	s.submit("credit", 0, stored)
	s.mq.send(queue, messages(stored, operations)...)
	proxies := []*faultnet.Proxy{newProxy(t, s.database), newProxy(t, s.broker)}
	s.database, s.broker = proxies[0].URL(), proxies[1].URL()
	f := s.fleet(2, consumeCredits(queue)+publishCredits(events))
	midRun := 0
	for i := range cuts {
		if s.awaitLedger(i*operations/cuts+random.IntN(operations/cuts)) < operations {
			midRun++
		}
		proxies[random.IntN(len(proxies))].Cut()
	}
	t.Logf("%d of %d cuts fell mid-run", midRun, cuts)
	s.awaitLedger(operations)
	s.awaitNone("{ns}outbox")
	f.drain(queue)
	s.wantSettled(operations)
	equal(t, "distinct events", len(byMessageID(s.mq.takeAll(events))), operations)
	if midRun < cuts/3 {
		t.Error("too few cuts fell mid-run to show anything")
	}
}

func TestSIGTERMWithTheDatabaseSilent(t *testing.T) {
	t.Parallel()
	const operations = 500
	s := newSite(t, testenv.Postgres(t), testenv.AMQP(t))
	proxy, queue := newProxy(t, s.database), s.mq.queue(classic)
	s.database = proxy.URL()
	config := s.config(consumeCredits(queue))
	srv := s.serve(config)
	s.mq.send(queue, messages(0, 100)...)
	s.awaitLedger(100)
	proxy.Blackhole()
	s.mq.send(queue, messages(100, operations)...)
	began := time.Now()
	srv.terminate()
	t.Logf("exited %.1f s after SIGTERM", time.Since(began).Seconds())
	proxy.Cut()
	proxy.Restore()

	s.serve(config)
	s.awaitLedger(operations)
	s.wantSettled(operations)
}
