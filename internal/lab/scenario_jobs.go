package lab

import (
	"fmt"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/lab/worker"
)

var storedJobs = []Scenario{{
	Name: "job-before-commit", Title: "A worker exits before a job's commit", Quick: true, queues: withAndWithout,
	story: "The worker exits with the job's writes in an open transaction. The job must still be pending with no attempt spent. " +
		"Another process takes it over: at once if its notification comes back, and otherwise after ten silent heartbeats.",
	script: func(s *stage) {
		a, o := s.start("A", exit(engine.BeforeCommit)), s.newOp()
		s.submit(o)
		a.exits()
		s.seesJob("after the exit", o, "pending", 0)
		s.sees("after the exit", 0, 1)
		s.drain(func() { s.start("B") })
		s.judge(expected{})
	},
}, {
	Name: "job-after-commit", Title: "A worker exits between a job's commit and its acknowledgement", Quick: true, queues: quorumOnly,
	story: "The notification comes back to a second process. The job keeps the first one's result, and the duplicate is counted.",
	script: func(s *stage) {
		a, o := s.start("A", exit(engine.AfterCommit)), s.newOp()
		s.submit(o)
		a.exits()
		s.seesJob("after the exit", o, "completed", 1)
		b := s.start("B")
		s.delivers(b, 1, true)
		b.reach(engine.Acknowledged)
		s.Equal("result, the pid that ran the job", fmt.Sprint(a.PID()), s.ask[string]("SELECT result FROM {jobs}"))
		s.Equal("duplicates counted", 1, s.ask[int]("SELECT duplicates FROM {jobs}"))
		s.judge(expected{})
	},
}, {
	Name: "dispatcher-exit", Title: "The dispatcher exits after publishing, before recording it", Quick: true, queues: quorumOnly,
	story: "A and B only dispatch. When A exits, the broker has the notification and the database does not know. " +
		"Once A's lease has run out B sends it again, and C gets both.",
	script: func(s *stage) {
		s.spec.Roles = []onceward.Role{onceward.Dispatch}
		a := s.start("A", worker.Trap{At: engine.Announced, Exit: true})
		s.submit(s.newOp())
		a.exits()
		b := s.start("B")
		b.reach(engine.Announced)
		b.stop()
		s.Equal("notifications in the queue", 2, s.leftInQueues())
		s.spec.Roles = []onceward.Role{onceward.Work}
		s.drain(func() { s.start("C") })
		s.judge(expected{})
	},
}, {
	Name: "old-notification", Title: "An old attempt's notification comes back", Quick: true, queues: quorumOnly,
	story: "The first attempt fails, and the worker exits once that is committed. Its notification is redelivered while the second attempt " +
		"is an hour away, and must not start it. The lab then asks for the retry.",
	script: func(s *stage) {
		a, o := s.start("A", worker.Trap{At: engine.AfterCommit, Outcome: engine.Retrying, Exit: true}), s.newOp()
		o.FailOnce = true
		s.submit(o)
		a.exits()
		b := s.start("B")
		s.delivers(b, 1, true)
		b.reach(engine.Acknowledged)
		s.seesJob("after the old notification", o, "retrying", 1)
		s.sees("after the old notification", 0, 1)
		s.retryJob(o)
		s.drain(func() { s.start("C") })
		s.judge(expected{failedAttempts: 1})
	},
}, {
	Name: "error-kinds", Title: "A handler's error spends an attempt, and a database's does not", Quick: true, queues: anyQueue,
	story: "The first job's handler queues its write and fails: the write is dropped and an attempt is spent. The second job's COMMIT fails, " +
		"on a cut connection in PostgreSQL and a write error in SQLite: it is tried again, and spends nothing.",
	script: func(s *stage) {
		failCommit := s.commitSpoiler()
		a, first, second := s.start("A"), s.newOp(), s.newOp()
		first.FailOnce = true
		s.submit(first)
		s.awaitStatus(first, "retrying")
		s.sees("after the handler's error", 0, 1)
		s.retryJob(first)
		s.seesJob("after the handler's error and a retry", first, "completed", 2)

		a.order(worker.Order{Arm: new(hold(engine.BeforeCommit))})
		s.submit(second)
		a.reach(worker.Held)
		failCommit(a)
		s.awaitStatus(second, "completed")
		s.seesJob("after the database's error", second, "completed", 1)
		s.drain(func() { s.start("B") })
		s.judge(expected{failedAttempts: 1})
	},
}}

func (s *stage) retryJob(o op) {
	s.log("retry", o.Op, "")
	_, err := s.db.app.Retry(s.ctx, s.traffic.credit.ID("", o.Op))
	s.must(err)
	s.awaitStatus(o, "completed")
}

// commitSpoiler returns a function that releases a worker held before COMMIT into a failing database.
func (s *stage) commitSpoiler() func(*actor) {
	if s.database == onSQLite {
		return func(a *actor) {
			lift := a.limitFiles(0)
			a.release()
			a.suffer("disk I/O error")
			lift()
		}
	}
	proxy := s.proxyDatabase()
	return func(a *actor) { s.outage(a, proxy, "cannot commit") }
}
