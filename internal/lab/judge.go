package lab

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/evidence"
)

// The two assertions that the lab exists for.
const (
	lost    = "operations lost"
	doubled = "operations doubled"
)

// expected is what a script has brought about on purpose.
type expected struct{ failedAttempts, failedJobs int }

// judge ends the processes, and compares the rows and queues with what the traffic was promised. It
// believes nothing that a worker has reported.
func (s *stage) judge(want expected) (losses, doubles int) {
	s.stopAll()
	var books *books
	s.retry(func(ctx context.Context) error {
		books = newBooks(s.traffic.issued)
		return s.db.each(ctx, "SELECT op, amount, account FROM {effects}", func(rows *sql.Rows) error {
			var row op
			err := rows.Scan(&row.Op, &row.Amount, &row.Account)
			books.enter(row)
			return err
		})
	})
	operations := len(s.traffic.issued)
	missing, repeated := books.audit()
	s.log(evidence.Observe, "", fmt.Sprintf("the judge counts effect rows: %d", books.rows))
	s.none(lost, missing)
	s.none(doubled, repeated)
	s.none("effect rows that nobody asked for", books.strays)
	s.Equal("effect rows", operations, books.rows)
	s.Equal("key records", operations, s.keyRecords())
	s.Equal("jobs not completed", want.failedJobs, s.ask[int]("SELECT count(*) FROM {jobs} WHERE status <> 'completed'"))
	s.Equal("attempts spent on failures", want.failedAttempts,
		s.ask[int]("SELECT coalesce(sum(attempts - 1), 0) FROM {jobs} WHERE status = 'completed'"))
	if s.queues != nil {
		s.Equal("messages left in the queues", 0, s.leftInQueues())
	}
	return len(missing), len(repeated)
}

// none asserts that there are no such keys, and names the first few.
func (s *stage) none(what string, keys []string) {
	observed := fmt.Sprint(len(keys))
	if len(keys) > 0 {
		observed += " (" + strings.Join(keys[:min(len(keys), 5)], ", ") + ")"
	}
	s.Assert(evidence.Assertion{What: what, Expected: "0", Observed: observed, Held: len(keys) == 0})
}

// books counts the effect rows of each operation. A row with the wrong amount is a stray, and leaves
// its operation unpaid.
type books struct {
	issued []op
	count  map[op]int
	rows   int
	strays []string
}

func newBooks(issued []op) *books {
	b := &books{issued: issued, count: make(map[op]int, len(issued))}
	for _, o := range issued {
		b.count[o] = 0
	}
	return b
}

func (b *books) enter(row op) {
	b.rows++
	if _, owed := b.count[row]; owed {
		b.count[row]++
	} else {
		b.strays = append(b.strays, row.Op)
	}
}

func (b *books) audit() (missing, repeated []string) {
	for _, o := range b.issued {
		if n := b.count[o]; n == 0 {
			missing = append(missing, o.Op)
		} else if n > 1 {
			repeated = append(repeated, o.Op)
		}
	}
	return missing, repeated
}

func (s *stage) effects() int    { return s.ask[int]("SELECT count(*) FROM {effects}") }
func (s *stage) keyRecords() int { return s.ask[int]("SELECT count(*) FROM {jobs} WHERE key <> ''") }
func (s *stage) dueJobs() int    { return s.ask[int]("SELECT count(*) FROM {due}") }

// leftInQueues waits for the broker to notice that the consumers are gone, and to take back what
// they held.
func (s *stage) leftInQueues() (messages int) {
	s.await("the queues have no consumer", func() bool {
		_, consumers := s.queued()
		return consumers == 0
	})
	messages, _ = s.queued()
	return messages
}

// sees asserts, in mid-run, what the lab's own connection can read.
func (s *stage) sees(when string, effects, keys int) {
	gotEffects, gotKeys := s.effects(), s.keyRecords()
	s.log(evidence.Observe, "", fmt.Sprintf("effect rows: %d, key records: %d", gotEffects, gotKeys))
	s.Equal("effect rows "+when, effects, gotEffects)
	s.Equal("key records "+when, keys, gotKeys)
}

// seesJob asserts, in mid-run, how a job is stored.
func (s *stage) seesJob(when string, o op, status string, attempts int) {
	const query = "SELECT status || ', attempts: ' || attempts FROM {jobs} WHERE key = $1"
	got := s.ask[string](query, o.Op)
	s.log(evidence.Observe, o.Op, got)
	s.Equal(o.Op+" "+when, fmt.Sprint(status, ", attempts: ", attempts), got)
}

func (s *stage) awaitStatus(o op, status string) {
	s.await(o.Op+" is "+status, func() bool { return s.ask[string]("SELECT status FROM {jobs} WHERE key = $1", o.Op) == status })
}

// drain runs until no work is left anywhere, whether or not every effect is there. A message that a
// consumer holds shows only once that has stopped, so hire may be called to start another.
func (s *stage) drain(hire func()) {
	const rounds = 5
	for round := 1; ; round++ {
		if !slices.ContainsFunc(s.actors, (*actor).Alive) {
			hire()
		}
		s.awaitRest()
		s.stopAll()
		if s.leftInQueues()+s.dueJobs() == 0 || round == rounds {
			return
		}
	}
}

// awaitRest waits until nothing is ready or due and the effects stand still. Any progress renews
// its patience.
func (s *stage) awaitRest() {
	type state struct{ backlog, effects int }
	read := func() state {
		s.pause(250 * time.Millisecond)
		ready, _ := s.queued()
		return state{ready + s.dueJobs(), s.effects()}
	}
	for last, resting := read(), false; !resting; {
		s.await("the backlog shrinks", func() bool {
			now := read()
			moved := now != last
			last, resting = now, !moved && now.backlog == 0
			return moved || resting
		})
	}
}
