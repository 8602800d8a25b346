package lab

import (
	"fmt"
	"math"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/lab/worker"
)

const (
	randomKillsName = "random-kills"
	opsPerKill      = 1000
)

var processes = []Scenario{{
	Name: "frozen", Title: "A frozen process wakes after its job was taken over", Quick: true, queues: withAndWithout,
	story: "A worker has claimed a job and run its handler when it gets SIGSTOP. Another takes the job over and completes it. " +
		"The first wakes and tries to commit, and the fence must turn it away.",
	script: func(s *stage) {
		if s.database == onSQLite {
			s.Note("The worker is frozen outside a transaction. Inside one it would hold the file's only write lock, " +
				"and no other process could write until it woke or died.")
		}
		freeze(s, engine.BeforeFence)
	},
}, {
	Name: "frozen-in-transaction", Title: "A process freezes with its transaction open", databases: postgresOnly, queues: anyQueue,
	story: "As frozen, but the worker holds the job's lock and has made its writes. PostgreSQL must end the idle transaction, " +
		"so that another process can take over.",
	script: func(s *stage) { freeze(s, engine.BeforeCommit) },
}, {
	Name: randomKillsName, Title: "SIGKILL at random moments, under load", Quick: true, queues: anyQueue,
	story: "Two unmodified serve processes share the work. Each trial sends 1,000 new operations and 50 repeats, a fifth over HTTP and the rest " +
		"as messages (with no broker, all over HTTP). One process is killed at a seeded point of that burst, and replaced.",
	maxKills: math.MaxInt, script: randomKills,
}, {
	Name: "ordered-kills", Title: "SIGKILL at random moments, amid ordered work", Quick: true, queues: anyQueue,
	story: "As random-kills, but each operation has one of 36 order keys. Half of the keys come over HTTP, and half through a queue with a single " +
		"active consumer (with no broker, all over HTTP). The older process is killed each time. Each effect records its turn on a counter of its key.",
	maxKills: 40, ordered: true, script: orderedKills,
}, {
	Name: "live-kills", Title: "SIGKILL at random moments, amid live transactions", Quick: true, queues: anyQueue,
	story: "Two workers run a Go handler that writes on the job's own transaction. Each trial sends 400 new operations and 20 repeats in ten lots, and kills " +
		"the older worker at a seeded point of the last. On PostgreSQL the runs wait for connections, so a COMMIT travels with the next run's fence.",
	maxKills: 40, script: liveKills,
}}

func freeze(s *stage, at engine.Point) {
	a, o := s.start("A", hold(at)), s.newOp()
	s.submit(o)
	a.reach(worker.Held)
	s.fault("SIGSTOP to "+a.name, func() { s.must(a.Freeze()) })
	b := s.start("B")
	s.awaitStatus(o, "completed")
	s.repair("SIGCONT to "+a.name, func() { s.must(a.Thaw()) })
	a.release()
	s.Equal(a.name+" wins the job on waking", false, a.reach(engine.AfterCommit).Won)
	s.Equal("result, the pid that ran the job", fmt.Sprint(b.PID()), s.ask[string]("SELECT result FROM {jobs}"))
	s.drain(func() { s.start("C") })
	s.judge(expected{})
}

func randomKills(s *stage) {
	victim := 0
	s.killUnder(load{
		statements: []string{"INSERT INTO {effects} (op, amount) VALUES (@op, @amount)"},
		batch:      s.traffic.batch,
		burst:      s.burst,
		backlog:    "SELECT count(*) FROM {due} WHERE owner <= 0",
		victim: func(int) int {
			// The other process often lives long enough to take over a dead one's claims.
			if s.rand.IntN(40) == 0 {
				victim = 1 - victim
			}
			return victim
		},
	})
	// With no order key, only a message that came back with no record is stored with its properties.
	s.Count("messages that a kill caught before their commit", s.ask[int]("SELECT count(extras) FROM {jobs}"))
}

// A load is the work amid which processes are killed.
type load struct {
	// statements are the handler.
	statements []string
	batch      func(size int) []op
	burst      func([]op) *flow
	// backlog is a query that counts the stored jobs that wait.
	backlog string
	// victim chooses a slot. Trials count from 1.
	victim func(trial int) int
}

// killUnder makes the run's kills, one in each burst, and judges what is left.
func (s *stage) killUnder(l load) {
	fleet, told := s.newFleet(l.statements...), time.Now()
	for trial := 1; trial <= s.kills; trial++ {
		victim, ops := l.victim(trial), l.batch(opsPerKill)
		moment := s.traffic.sent() + s.rand.IntN(len(ops)*3/4)
		burst := l.burst(ops)
		s.await("the burst is under way", func() bool { return s.traffic.sent() > moment || burst.over() })
		s.pause(time.Duration(s.rand.Int64N(int64(5 * time.Millisecond))))
		s.await("the victim is busy", func() bool { return fleet.slots[victim].open.Load() > 0 || burst.over() })
		fleet.kill(victim)
		fleet.start(victim)
		s.finish(burst)
		s.keepUp(l.backlog)
		if time.Since(told) > 15*time.Second {
			s.progress.Say(fmt.Sprintf("%s %s: %d of %d kills", s.Name, s.database, trial, s.kills))
			told = time.Now()
		}
	}
	s.drain(func() { fleet.start(0) })
	s.Count(countOperations, len(s.traffic.issued))
	s.Count("messages confirmed, repeats included", int(s.traffic.published.Load()))
	s.Count("HTTP submissions answered, repeats included", int(s.traffic.submitted.Load()))
	losses, doubles := s.judge(expected{})
	s.Count(lost, losses)
	s.Count(doubled, doubles)
}

// keepUp bounds the backlog, so that the kills are spread over all of the operations.
func (s *stage) keepUp(backlog string) {
	s.await("the backlog shrinks", func() bool {
		ready, _ := s.queued()
		return ready+s.ask[int](backlog) < opsPerKill
	})
}
