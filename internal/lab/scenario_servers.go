package lab

import "github.com/onceward/onceward/internal/engine"

var serverFaults = []Scenario{{
	Name: "io-errors", Title: "Writes to the SQLite file fail", Quick: true, databases: sqliteOnly, queues: anyQueue, owns: ownDatabase,
	story: "Under load, with a transaction open, the kernel starts to refuse the worker's writes past the first 64 KiB of any file. No attempt may be spent.",
	script: func(s *stage) {
		s.underLoad(engine.BeforeCommit, func(a *actor) {
			lift := a.limitFiles(64 << 10)
			a.release()
			a.suffer("disk I/O error")
			lift()
		})
	},
}, {
	Name: "disk-full", Title: "The database's disk fills up", queues: anyQueue, owns: ownDisk,
	story: "The database lives on a small tmpfs, which is filled to its last block under load and then freed. No attempt may be spent.",
	script: func(s *stage) {
		s.underLoad(engine.BeforeFence, func(a *actor) {
			free := s.fillDisk()
			a.release()
			a.suffer(map[databaseKind]string{onSQLite: "disk is full", onPostgres: "No space left on device"}[s.database])
			free()
		})
	},
}, {
	Name: "postgres-crash", Title: "PostgreSQL is killed", databases: postgresOnly, queues: anyQueue, owns: ownDatabase,
	story: "Under load, with transactions open, every process of the server gets SIGKILL. It recovers from its log, and all that was acknowledged must be there.",
	script: func(s *stage) {
		s.underLoad(engine.BeforeCommit, func(a *actor) {
			s.fault("SIGKILL to PostgreSQL", func() { s.must(s.primary.Kill()) })
			a.release()
			a.complain("cannot commit")
			s.repair("PostgreSQL is started", func() { s.must(s.primary.Start(s.ctx)) })
		})
	},
}, {
	Name: "postgres-failover", Title: "PostgreSQL fails over to a synchronous standby", databases: postgresOnly, queues: anyQueue, owns: ownStandby,
	story: "Under load, with transactions open, the primary is killed for good and its standby takes its address. The judge reads the standby.",
	script: func(s *stage) {
		s.underLoad(engine.BeforeCommit, func(a *actor) {
			s.fault("SIGKILL to the primary", func() { s.must(s.primary.Kill()) })
			a.release()
			a.complain("cannot commit")
			s.repair("the standby is promoted", func() {
				s.must(s.standby.Promote(s.ctx))
				s.must(s.address.Retarget(s.standby.URL()))
			})
		})
	},
}, {
	Name: "broker-restart", Title: "RabbitMQ is killed with messages pending", queues: bothQueues, owns: ownBroker,
	story: "Under load, the broker holds confirmed messages, some of them committed and not acknowledged, when it gets SIGKILL. It is started again on the same data.",
	script: func(s *stage) {
		s.ageQueues()
		s.underLoad(engine.AfterCommit, func(a *actor) {
			s.pileUp()
			s.fault("SIGKILL to RabbitMQ", func() { s.must(s.rabbit.Kill()) })
			a.release()
			a.complain("cannot consume")
			s.repair("RabbitMQ is started", func() { s.must(s.rabbit.Start(s.ctx)) })
			s.awaitRedelivery(a)
		})
	},
}, {
	Name: "cluster-leader", Title: "A three-node cluster loses the queue's leader", queues: quorumOnly, owns: ownCluster,
	story: "Under load, with acknowledgements owed, the node that leads the quorum queue gets SIGKILL. The other two must carry on. It then rejoins.",
	script: func(s *stage) {
		s.ageQueues()
		leader, err := s.cluster.Leader(s.ctx, s.queues.messages)
		s.must(err)
		s.underLoad(engine.AfterCommit, func(a *actor) {
			s.pileUp()
			s.fault("SIGKILL to the leader", func() { s.must(leader.Kill()) })
			a.release()
			successor, err := s.cluster.Leader(s.ctx, s.queues.messages)
			s.must(err)
			s.Equal("another node leads the queue", true, successor != leader)
			s.awaitEffects("with the node down")
			// Until then the queue still counts that node's consumers, and the judge could not call it empty.
			s.repair("the node is started", func() { s.must(s.cluster.Start(s.ctx)) })
		})
	},
}}
