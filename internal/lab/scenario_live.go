package lab

import (
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/lab/worker"
)

// A lot is large enough that runs wait for a connection. Under a longer backlog acknowledgements are
// saved up, which would hide one that came before its commit.
const lotSize, lotsPerKill = 40, 10

func liveKills(s *stage) {
	s.crowded, s.spec.Live = true, true
	workers := []*actor{s.start("1"), s.start("2")}
	// sendLot returns once this many more transactions have opened.
	sendLot := func(opened int) *flow {
		opened += s.reported(worker.Opened)
		lot := s.burst(s.traffic.batch(lotSize))
		s.await("the workers take up a lot", func() bool { return s.reported(worker.Opened) >= opened })
		return lot
	}
	for trial := range s.kills {
		for range lotsPerKill - 1 {
			s.finish(sendLot(lotSize))
		}
		lot := sendLot(1 + s.rand.IntN(lotSize/2))
		s.pause(time.Duration(s.rand.Int64N(int64(2 * time.Millisecond))))
		workers[trial%2].kill()
		s.Count(countKills, 1)
		workers[trial%2] = s.start(fmt.Sprint(trial + 3))
		s.finish(lot)
	}
	s.drain(func() { s.start("last") })
	s.Count(countOperations, len(s.traffic.issued))
	losses, doubles := s.judge(expected{})
	s.Count(lost, losses)
	s.Count(doubled, doubles)
	s.Count("transactions cut short in or after their handler", s.reported(worker.Opened)-s.effects())
	if s.database == onPostgres {
		chained := s.reported(worker.Chained)
		if s.Count("chained transactions", chained); chained == 0 {
			s.must(errors.New("no transaction was chained, so the run says nothing of chaining"))
		}
	}
}

// reported counts all the workers' reports from one point.
func (s *stage) reported(at engine.Point) (n int) {
	for _, a := range s.actors {
		n += len(a.seen(at))
	}
	return n
}
