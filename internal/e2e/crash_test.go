package e2e_test

import (
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testenv"
)

func TestMessageThatKillsItsProcessFailsAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		const neighbours, maxDeaths = 60, 12
		app, queue := s.app(), s.mq.queue(quorum)
		poison := credit{ID: "poison", Account: 1, Amount: 1_000_000}
		s.mq.send(queue, messages(0, neighbours/2)...)
		s.mq.send(queue, poison.message())
		s.mq.send(queue, messages(neighbours/2, neighbours)...)

		w := worker{Queue: queue, Poison: poison.ID, Beat: 100 * time.Millisecond}
		p, deaths := s.startWorker(w), 0
		ended := func() bool { return s.count("{ns}jobs WHERE finished_at IS NOT NULL") > neighbours }
		for !ended() {
			testenv.Eventually(t, "a death, or every job to end", func() bool { return !p.Alive() || ended() })
			if !p.Alive() {
				if deaths++; p.Ending() != "signal: killed" || deaths > maxDeaths {
					t.Fatalf("death %d: %s", deaths, p.Ending())
				}
				p = s.startWorker(w)
			}
		}
		t.Logf("the message failed after killing %d processes", deaths)

		s.wantLedger(neighbours)
		s.wantCount("{ns}jobs WHERE status = 'completed' AND attempts = 1", neighbours)
		s.wantCount("{ns}failures", 1)
		job := s.get(app, onceward.Declare[credit](app, "credit").ID("", poison.ID))
		equal(t, "status", job.Status, onceward.Failed)
		equal(t, "attempts", job.Attempts, 0)
		equal(t, "body", string(job.Payload), poison.json())
		if deaths < 5 || !strings.Contains(job.Error, "died") {
			t.Errorf("after %d deaths the error is %q", deaths, job.Error)
		}
	})
}

// With no broker to redeliver a notification, only the silence of the heartbeat frees the jobs.
func TestKilledProcessIsTakenOver(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		const jobs = 20
		s.broker = ""
		s.submit("credit", 0, jobs)
		holder := s.startWorker(worker{Hang: true})
		testenv.Eventually(t, "every job to begin", func() bool { return strings.Count(holder.Output(), handlerBegan) == jobs })
		heir := s.app()
		onceward.Handle(heir, "credit", applyCredit)
		s.run(heir)
		s.await("{ns}processes WHERE beats > 1", 2)
		s.wantCount("ledger", 0)

		holder.kill()
		killed := time.Now()
		s.await("ledger", jobs)
		t.Logf("taken over and completed %.1f s after the kill", time.Since(killed).Seconds())
		s.wantSettled(jobs)
	})
}
