package lab

import (
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/faultnet"
)

var network = []Scenario{{
	Name: "broker-cut", Title: "The connections to the broker are cut", Quick: true, queues: quorumOnly,
	story: "Under load, the worker has committed work that it has not acknowledged. Its connections are closed and new ones refused for a while.",
	script: func(s *stage) {
		proxy := s.proxyBroker()
		s.underLoad(engine.AfterCommit, func(a *actor) {
			s.pileUp()
			s.outage(a, proxy, "cannot consume")
			s.awaitRedelivery(a)
		})
	},
}, {
	Name: "broker-black-hole", Title: "The broker falls silent", queues: quorumOnly,
	story: "As broker-cut, but nothing is closed: packets just stop. The worker must notice by itself. What was held back then arrives late.",
	script: func(s *stage) {
		proxy := s.proxyBroker()
		s.underLoad(engine.AfterCommit, func(a *actor) {
			s.pileUp()
			s.fault("the broker is black-holed", proxy.Blackhole)
			a.release()
			a.complain("cannot consume")
			s.repair("packets flow again", proxy.Restore)
		})
	},
}, {
	Name: "database-cut", Title: "The connections to the database are cut", Quick: true, databases: postgresOnly, queues: anyQueue,
	story: "Under load, the worker is about to send COMMIT. Its connections are closed and new ones refused for a while. No attempt may be spent.",
	script: func(s *stage) {
		proxy := s.proxyDatabase()
		s.underLoad(engine.BeforeCommit, func(a *actor) { s.outage(a, proxy, "cannot commit") })
	},
}, {
	Name: "database-black-hole", Title: "The database falls silent", databases: postgresOnly, queues: anyQueue,
	story: "Under load, COMMIT is sent into a black hole that lasts until the worker has given up on the reply. What was held back then arrives late.",
	script: func(s *stage) {
		proxy := s.proxyDatabase()
		s.underLoad(engine.BeforeCommit, func(a *actor) {
			s.fault("the database is black-holed", proxy.Blackhole)
			a.release()
			a.complain("the heartbeat failed")
			s.pause(20 * time.Second)
			s.repair("packets flow again", proxy.Restore)
		})
	},
}, {
	Name: "lost-commit-reply", Title: "The reply to COMMIT is lost", Quick: true, databases: postgresOnly, queues: withAndWithout,
	story: "PostgreSQL commits, and the proxy drops its reply and closes the connection. The worker cannot know what happened, and must ask the fence again.",
	script: func(s *stage) {
		proxy := s.proxyDatabase()
		a, o := s.start("A"), s.newOp()
		dropped := proxy.DropCommitReply([]byte(o.Op))
		s.send(o)
		s.await("the reply is dropped", func() bool { return closed(dropped) })
		s.log(evidence.Fault, "", "the reply to COMMIT was dropped")
		s.sees("once the reply is lost", 1, 1)
		s.Equal("the next transaction wins the job again", false, a.reach(engine.AfterCommit).Won)
		s.drain(func() { s.start("B") })
		s.judge(expected{})
	},
}}

// outage releases a held worker into a server that is gone for a while.
func (s *stage) outage(a *actor, proxy *faultnet.Proxy, complaint string) {
	s.fault("connections are cut and refused", func() {
		proxy.Refuse()
		proxy.Cut()
	})
	a.release()
	a.suffer(complaint)
	s.repair("connections are accepted again", proxy.Restore)
}
