package e2e_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/faultnet"
	"github.com/onceward/onceward/internal/testenv"
)

func newProxy(t *testing.T, url string) *faultnet.Proxy {
	t.Helper()
	proxy, err := faultnet.Start(url)
	must(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

func TestJobTravelsByNotification(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		// Only a job that came with a notification has anything to acknowledge once it has completed.
		var travelled atomic.Bool
		worker := s.appWith(s.store(), func(at engine.Point, jobs []engine.Sighting) {
			if at == engine.Acknowledged && jobs[0].Won && jobs[0].Status == onceward.Completed {
				travelled.Store(true)
			}
		})
		onceward.Handle(worker, "credit", applyCredit)
		stop := s.run(worker, onceward.Work)
		s.mq.awaitConsumers(s.creditNotices(), 1)

		credits, jobs := onceward.Declare[credit](s.app(), "credit"), 0
		completeOne := func() {
			_, err := credits.SubmitAll(t.Context(), items(jobs, jobs+1)...)
			must(t, err)
			jobs++
			s.await("ledger", jobs)
		}
		completeOne()
		equal(t, "a notification came with no dispatcher", travelled.Load(), false)

		stopDispatcher := s.run(s.app(), onceward.Dispatch)
		// On a slow machine the sweep can get to a job first.
		testenv.Eventually(t, "a job to come by notification", func() bool { completeOne(); return travelled.Load() })
		stopDispatcher()
		stop()
		s.wantSettled(jobs)
	})
}

func TestStaleNotificationOnlyAddsToDuplicates(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		s.submit("credit", 0, 2)
		queue := s.creditNotices()
		s.mq.declare(queue, quorum)
		stopDispatcher := s.run(s.app(), onceward.Dispatch)
		notices := s.mq.take(queue, 2)
		stopDispatcher()

		var runs atomic.Int64
		app := s.app()
		credits := onceward.Handle(app, "credit", func(ctx context.Context, job *onceward.Job[credit]) error {
			if runs.Add(1); job.Key == "op-1" {
				return errors.New("the account is frozen")
			}
			return applyCredit(ctx, job)
		}, onceward.Backoff(time.Hour))
		stop := s.run(app)
		s.await("{ns}jobs WHERE attempts = 1", 2)
		before := s.get(app, credits.ID("", "op-1"))

		s.mq.send(queue, message("", "not a notification"))
		for range 3 {
			s.mq.send(queue, message("", string(notices[0].Body)), message("", string(notices[1].Body)))
		}
		s.await("{ns}jobs WHERE duplicates >= 3", 2)
		stop()
		s.mq.wantEmpty(queue)
		s.wantLedger(1)
		s.wantTexts(`SELECT key || ' ' || status || ' ' || attempts || ' ' || duplicates FROM {ns}jobs`, "op-0 completed 1 3", "op-1 retrying 1 3")
		equal(t, "runs", runs.Load(), 2)
		equal(t, "time of the next attempt", s.get(app, before.ID).RunAt, before.RunAt)
	})
}

func TestOldWorkersLeaveANewTypeAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		old := s.app()
		onceward.Handle(old, "credit", applyCredit)
		stopOld := s.run(old)
		s.submit("refund", 10, 19)
		tx := s.begin()
		s.call(tx, "submit", "type, key, payload", "refund", operation(19).ID, operation(19).json())
		must(t, tx.Commit())
		s.submit("credit", 0, 10)
		s.await("ledger", 10)
		s.await("{ns}due WHERE type = 'refund' AND announce_at IS NULL", 10)
		s.wantCount("{ns}due WHERE owner = 0 AND since IS NULL", 10)
		s.wantCount("{ns}jobs WHERE status = 'pending' AND attempts = 0", 10)

		next := s.app()
		onceward.Handle(next, "credit", applyCredit)
		onceward.Handle(next, "refund", applyCredit)
		s.run(next)
		s.submit("refund", 20, 30)
		s.submit("credit", 30, 200)
		stopOld()
		s.await("ledger", 200)
		s.wantSettled(200)
	})
}

func TestTwoNamespacesShareADatabaseAndABroker(t *testing.T) {
	onBoth(t, func(t *testing.T, first *site) {
		const jobs = 50
		sites, events := []*site{first, first.inNamespace("billing")}, first.mq.queue(classic)
		for _, s := range sites {
			app := s.app()
			onceward.Handle(app, "credit", func(_ context.Context, job *onceward.Job[credit]) error {
				job.Queue(insertEntry, s.namespace, job.Payload.Account, job.Payload.Amount)
				job.Publish("", events, job.Payload)
				return nil
			})
			s.run(app)
			s.mq.awaitConsumers(s.creditNotices(), 1)
		}
		for _, s := range sites {
			s.submit("credit", 0, jobs)
		}
		for _, s := range sites {
			s.await("{ns}jobs WHERE status = 'completed' AND attempts = 1", jobs)
			s.awaitNone("{ns}outbox")
			s.wantCount("ledger WHERE op = '"+s.namespace+"'", jobs)
		}
		// A receiver that deduplicates on message_id must not take one application's event for the other's.
		equal(t, "distinct message ids", len(byMessageID(first.mq.takeAll(events))), 2*jobs)
	})
}

func TestDeletedQueuesComeBack(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		app, queue, exchange := s.app(), s.mq.name(), s.mq.topic()
		onceward.Handle(app, "credit", applyCredit).
			Consume(onceward.Source{Queue: queue, Bindings: []onceward.Binding{{Exchange: exchange, RoutingKey: "paid"}}})
		s.run(app)
		notices := s.creditNotices()
		s.mq.awaitConsumers(queue, 1)
		s.mq.awaitConsumers(notices, 1)
		s.mq.publish(exchange, "paid", messages(0, 100)...)
		s.submit("credit", 100, 200)

		s.mq.deleteQueue(notices)
		s.mq.deleteQueue(queue)
		s.mq.awaitConsumers(queue, 1)
		s.mq.awaitConsumers(notices, 1)
		s.mq.publish(exchange, "paid", messages(0, 100)...) // those still in the queue went with it
		s.await("ledger", 200)
		s.wantSettled(200)
	})
}

func TestAPIDispatcherAndWorkersRunApart(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		const jobs = 40
		events := s.mq.queue(classic)
		config := s.config(creditSQL + publishCredits(events))
		api, job := s.serve(config, "--roles", "api"), ""
		for i := range jobs / 2 {
			job = api.accept(operation(i))
		}
		s.wantCount("{ns}due WHERE owner = 0 AND announce_at IS NOT NULL", jobs/2)
		equal(t, "status with no worker", api.get(job).Status, "pending")

		all := []*server{api, s.serve(config, "--roles", "worker"), s.serve(config, "--roles", "worker")}
		s.awaitLedger(jobs / 2)
		s.mq.awaitConsumers(s.creditNotices(), 2)
		s.wantCount("{ns}outbox", jobs/2)
		equal(t, "events sent with no dispatcher", s.mq.inspect(events).Messages, 0)

		all = append(all, s.serve(config, "--roles", "dispatcher"), s.serve(config, "--roles", "dispatcher"))
		for i := jobs / 2; i < jobs; i++ {
			api.accept(operation(i))
		}
		s.awaitLedger(jobs)
		s.awaitNone("{ns}outbox")
		equal(t, "the job over HTTP", api.get(job), answer{code: http.StatusOK, ID: job[len("/api/v1/jobs/"):], Status: "completed", Attempts: 1})
		for _, srv := range all {
			srv.terminate()
		}
		s.wantSettled(jobs)
		var want []string
		for i := range jobs {
			want = append(want, operation(i).json()+" application/json map[]")
		}
		s.wantEvents(events, want...)
	})
}
