package lab

import (
	"errors"
	"net"
	"net/http"
	"sync"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/lab/worker"
)

var keys = []Scenario{{
	Name: "conflict", Title: "One key, two payloads", Quick: true, queues: anyQueue,
	story: "A key that is done arrives again with another amount. As a submission it is refused. As a message it is acknowledged " +
		"and kept as a failed job with its body. The first amount stands.",
	script: func(s *stage) {
		a, o := s.start("A"), s.newOp()
		s.send(o)
		s.awaitStatus(o, "completed")
		o.Amount++
		s.log("submit", o.Op, "with another amount")
		s.Equal("the submission is refused as a conflict", true, errors.Is(s.traffic.store(s.ctx, o), onceward.ErrConflict))
		if s.queues == nil {
			s.judge(expected{})
			return
		}
		s.publish(o)
		a.reachAgain(engine.Acknowledged, 2)
		s.Equal("body of the failed job", string(body(o)), s.ask[string]("SELECT payload FROM {jobs} WHERE status = 'failed'"))
		s.judge(expected{failedJobs: 1})
	},
}, {
	Name: "external-call", Title: "An external call is repeated, under one key", Quick: true, queues: anyQueue,
	story: "The handler calls an HTTP receiver, and its process is killed before the commit. The call is made again: outside the database " +
		"the promise is at least once. Both calls carry the same key, so a receiver that remembers keys acts once.",
	script: func(s *stage) {
		calls := s.receiver()
		a, o := s.start("A", hold(engine.BeforeCommit)), s.newOp()
		s.send(o)
		a.reach(worker.Held)
		a.kill()
		s.drain(func() { s.start("B") })
		total, distinct := calls()
		evidence.AtLeast(s.Recorder, "calls received", 2, total)
		s.Equal("distinct keys among them", 1, distinct)
		s.judge(expected{})
	},
}}

// receiver serves the calls of later workers' handlers, and returns a function that counts them.
func (s *stage) receiver() func() (total, distinct int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	var mu sync.Mutex
	calls, keys := 0, map[string]bool{}
	server := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		key := r.Header.Get("Idempotency-Key")
		calls, keys[key] = calls+1, true
		s.Event(evidence.Event{Actor: "receiver", Kind: "call", Key: key})
	})}
	go func() { _ = server.Serve(listener) }() // it ends with Close
	s.atEnd(server.Close)
	s.spec.Receiver = "http://" + listener.Addr().String()
	return func() (int, int) {
		mu.Lock()
		defer mu.Unlock()
		return calls, len(keys)
	}
}
