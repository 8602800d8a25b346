package lab

import (
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/lab/worker"
)

// ackFlight is ample time for an acknowledgement to leave the process. AMQP sends no answer to wait for.
const ackFlight = 500 * time.Millisecond

// Each control is a baseline scenario with one mistake added to the worker.
var controls = []Scenario{{
	Name: "control-ack-first", Title: "Acknowledging before the commit", Quick: true, queues: quorumOnly, mustFail: lost,
	story: "As T03, but the worker acknowledges on arrival. After the kill the broker has nothing to redeliver. The judge must find the loss.",
	script: func(s *stage) {
		s.spec.Flaw = worker.AckFirst
		a := s.start("A", hold(engine.BeforeCommit))
		s.publish(s.newOp())
		a.reach(worker.Held)
		s.pause(ackFlight)
		a.kill()
		s.drain(func() { s.start("B") })
		s.judge(expected{})
	},
}, {
	Name: "control-memory-set", Title: "Remembering keys in memory", Quick: true, queues: quorumOnly, mustFail: doubled,
	story: "As T06, but keys are kept in the process and not in the database. That stops a duplicate until the process exits. " +
		"The judge must find the second effect.",
	script: func(s *stage) {
		s.spec.Flaw = worker.MemorySet
		a, o := s.start("A"), s.newOp()
		s.publish(o)
		a.reach(engine.Acknowledged)
		s.publish(o)
		a.reach(worker.Flawed)
		a.stop()
		b := s.start("B")
		s.publish(o)
		b.reach(engine.Acknowledged)
		s.judge(expected{})
	},
}, {
	Name: "control-fresh-identity", Title: "A fresh identity on each retry", Quick: true, queues: quorumOnly, mustFail: doubled,
	story: "As T04, but each delivery is given a new key. The judge must find the second effect.",
	script: func(s *stage) {
		s.spec.Flaw = worker.FreshIdentity
		a := s.start("A", hold(engine.AfterCommit))
		s.publish(s.newOp())
		a.reach(worker.Held)
		a.kill()
		s.drain(func() { s.start("B") })
		s.judge(expected{})
	},
}, {
	Name: "control-compensation", Title: "Undoing the write after a failed acknowledgement", Quick: true, queues: quorumOnly, mustFail: lost,
	story: "As T02, but the worker takes the failed acknowledgement for a failed job, and deletes the effect. " +
		"The key stays, so the redelivery is suppressed. The judge must find the loss.",
	script: func(s *stage) {
		s.spec.Flaw = worker.Compensate
		proxy := s.proxyBroker()
		a := s.start("A", hold(engine.AfterCommit))
		s.publish(s.newOp())
		a.reach(worker.Held)
		s.fault("the connection to the broker is cut", proxy.Cut)
		a.complain("queue=" + s.spec.Queue) // the notifications' queue may feel the cut first
		a.release()
		a.reach(worker.Flawed)
		a.reachAgain(engine.Acknowledged, 2)
		s.judge(expected{})
	},
}}
