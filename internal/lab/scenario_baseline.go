package lab

import (
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/lab/worker"
)

var baseline = []Scenario{{
	Name: "T01", Title: "Publish, commit, acknowledge", Quick: true, queues: bothQueues,
	story: "Nothing goes wrong. One persistent, confirmed message leaves one effect row, one key record and an empty queue.",
	script: func(s *stage) {
		a := s.start("A")
		s.publish(s.newOp())
		s.delivers(a, 1, false)
		a.reach(engine.Acknowledged)
		s.judge(expected{})
	},
}, {
	Name: "T02", Title: "The channel closes between commit and acknowledgement", Quick: true, queues: bothQueues,
	story: "The worker has committed when its connection to the broker is cut, and its channel with it. " +
		"The acknowledgement goes nowhere, the broker delivers the message again, and no second effect may appear.",
	script: func(s *stage) {
		proxy := s.proxyBroker()
		a := s.start("A", hold(engine.AfterCommit))
		s.publish(s.newOp())
		a.reach(worker.Held)
		s.sees("after the commit", 1, 1)
		s.fault("the connection to the broker is cut", proxy.Cut)
		a.release()
		s.delivers(a, 2, true)
		a.reachAgain(engine.Acknowledged, 2)
		s.judge(expected{})
	},
}, {
	Name: "T03", Title: "SIGKILL after the writes, before COMMIT", Quick: true, queues: bothQueues,
	story: "The effect and the key are written and the transaction is open. Neither may be visible, before or after the kill. " +
		"A second process gets the redelivery, stores it as a job, and completes it.",
	script: func(s *stage) {
		a, o := s.start("A", hold(engine.BeforeCommit)), s.newOp()
		s.publish(o)
		a.reach(worker.Held)
		s.sees("before the kill", 0, 0)
		a.kill()
		s.sees("after the kill", 0, 0)
		s.delivers(s.start("B"), 1, true)
		s.awaitStatus(o, "completed")
		s.drain(func() { s.start("C") })
		s.judge(expected{})
	},
}, {
	Name: "T04", Title: "SIGKILL after COMMIT, before the acknowledgement", Quick: true, queues: bothQueues,
	story: "The commit is durable and the broker does not know. The rows must survive the kill, and the redelivery must add nothing.",
	script: func(s *stage) {
		a := s.start("A", hold(engine.AfterCommit))
		s.publish(s.newOp())
		a.reach(worker.Held)
		a.kill()
		s.sees("after the kill", 1, 1)
		b := s.start("B")
		s.delivers(b, 1, true)
		b.reach(engine.Acknowledged)
		s.judge(expected{})
	},
}, {
	Name: "T05", Title: "Two processes race for one key", Quick: true, queues: bothQueues,
	story: "Two publications of one key reach two processes. Both run the handler, and are released together to ask for the lock. " +
		"The winner is held with its transaction open, so the loser has to wait for it. One creates, and one is suppressed.",
	script: race,
}, {
	Name: "T06", Title: "A new process gets a fresh publication of an old key", Quick: true, queues: bothQueues,
	story: "One process handles a key and exits. The key is published again, so the broker sets no flag, and only the database remembers.",
	script: func(s *stage) {
		a, o := s.start("A"), s.newOp()
		s.publish(o)
		a.reach(engine.Acknowledged)
		a.stop()
		b := s.start("B")
		s.publish(o)
		s.delivers(b, 1, false)
		b.reach(engine.Acknowledged)
		s.judge(expected{})
	},
}}

// delivers asserts the broker's flag on a worker's nth delivery.
func (s *stage) delivers(a *actor, n int, redelivered bool) {
	s.Equal("redelivered flag at "+a.name, redelivered, a.reachAgain(engine.Delivered, n).Redelivered)
}

func race(s *stage) {
	traps := []worker.Trap{hold(engine.BeforeFence), hold(engine.BeforeCommit)}
	winner, loser, o := s.start("A", traps...), s.start("B", traps...), s.newOp()
	s.publish(o)
	s.publish(o)
	winner.reach(worker.Held)
	loser.reach(worker.Held)
	s.releaseTogether(winner, loser)

	s.await("a winner", func() bool {
		winner, loser = loser, winner
		return len(winner.seen(worker.Held)) == 2
	})
	asked := loser.reach(engine.BeforeFence)
	s.pause(100 * time.Millisecond) // time for a lock that does not work to show
	letGo := time.Now()
	s.releaseTogether(winner, loser)
	got := loser.reach(engine.AfterFence)
	winner.reach(engine.Acknowledged)
	loser.reach(engine.Acknowledged)

	s.Equal("the loser asked for the lock before the winner committed", true, asked.At.Before(winner.reach(engine.AfterCommit).At))
	s.Equal("the loser got it only once the winner was let go", true, got.At.After(letGo))
	s.Equal("the winner created the key", true, winner.reach(engine.AfterFence).Won)
	s.Equal("the loser created the key", false, got.Won)
	s.judge(expected{})
}

func (s *stage) releaseTogether(actors ...*actor) {
	s.log("release", "", "both")
	for _, a := range actors {
		s.must(a.orders.Encode(worker.Order{Release: true}))
	}
}
