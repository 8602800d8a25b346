package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/faultnet"
	"github.com/onceward/onceward/internal/lab/worker"
)

func (s *stage) fault(what string, do func()) {
	s.log(evidence.Fault, "", what)
	do()
}

func (s *stage) repair(what string, do func()) {
	s.log(evidence.Repair, "", what)
	do()
}

// underLoad runs one worker under steady traffic, and holds it at a point, with work in flight, for
// disaster to strike. That must release it. The same process must then go on, and lose nothing.
func (s *stage) underLoad(at engine.Point, disaster func(*actor)) {
	s.crowded = true
	a := s.start("A")
	stop := s.trickle()
	s.awaitEffects("before the fault")
	a.catch(at)
	disaster(a)
	s.awaitEffects("after the fault")
	stop()
	s.drain(func() { s.start("B") })
	s.Count("redeliveries", redeliveries(a))
	s.judge(expected{})
}

func (s *stage) awaitEffects(when string) {
	const more = 200
	goal := s.effects() + more
	s.await(fmt.Sprint(more, " more effects ", when), func() bool { return s.effects() >= goal })
	s.log(evidence.Observe, "", fmt.Sprintf("effect rows %s: %d", when, s.effects()))
}

// pileUp waits until the held worker owes the broker many acknowledgements.
func (s *stage) pileUp() {
	goal := s.traffic.sent() + 100
	s.await("more traffic is accepted", func() bool { return s.traffic.sent() >= goal })
}

func redeliveries(a *actor) (n int) {
	for _, r := range a.seen(engine.Delivered) {
		if r.Redelivered {
			n++
		}
	}
	return n
}

// awaitRedelivery shows that a fault cost the worker its acknowledgements.
func (s *stage) awaitRedelivery(a *actor) {
	s.await("a redelivery", func() bool { return redeliveries(a) > 0 })
	s.Event(evidence.Event{Actor: a.name, Kind: evidence.Redeliver, Redelivered: new(true), Detail: "the first of them"})
}

// limitFiles makes the worker's writes past an offset fail in the kernel, until the limit is lifted.
func (a *actor) limitFiles(bytes int64) (lift func()) {
	a.s.fault(fmt.Sprintf("RLIMIT_FSIZE of %s set to %d", a.name, bytes), func() { a.order(worker.Order{LimitFiles: &bytes}) })
	return func() {
		a.s.repair("the limit is lifted", func() { a.order(worker.Order{LimitFiles: new(int64(-1))}) })
	}
}

// proxy stands between later workers and a server. It touches no connection but theirs.
func (s *stage) proxy(serverURL, defaultPort string) *faultnet.Proxy {
	u, err := url.Parse(serverURL)
	if err != nil {
		s.skip("the fault proxy needs a URL with one host")
	}
	if u.Port() == "" {
		u.Host = net.JoinHostPort(u.Hostname(), defaultPort)
	}
	proxy, err := faultnet.Start(u.String())
	if err != nil {
		s.skip("it needs the fault proxy, which stands only before a TCP server on this machine's loopback")
	}
	s.atEnd(func() error {
		proxy.Close()
		return nil
	})
	return proxy
}

func (s *stage) proxyBroker() *faultnet.Proxy {
	proxy := s.proxy(s.spec.Brokers[0], "5672")
	s.spec.Brokers = []string{proxy.URL()}
	s.through((&queues{urls: s.spec.Brokers}).ping())
	return proxy
}

// proxyDatabase turns TLS off, since the proxy has to read the replies.
func (s *stage) proxyDatabase() *faultnet.Proxy {
	proxy := s.proxy(s.spec.Database.URL, "5432")
	u, err := url.Parse(proxy.URL())
	s.must(err)
	query := u.Query()
	if query.Has("host") || query.Has("port") {
		s.skip("the fault proxy needs the host and port in the URL's authority, not in its query")
	}
	query.Set("sslmode", "disable")
	u.RawQuery = query.Encode()
	s.spec.Database.URL = u.String()

	ctx, cancel := context.WithTimeout(s.ctx, callLimit)
	defer cancel()
	db, err := s.spec.Database.Open(ctx)
	s.must(err)
	s.through(errors.Join(db.SQL.PingContext(ctx), db.Close()))
	return proxy
}

func (s *stage) through(err error) {
	s.must(s.ctx.Err())
	if err != nil {
		s.skip("the server cannot be reached through the fault proxy: " + err.Error())
	}
}

// ageQueues waits because RabbitMQ can lose a quorum queue that is killed within seconds of its making.
func (s *stage) ageQueues() { s.pause(12 * time.Second) }
