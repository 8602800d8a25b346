package rabbitmq

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/faultnet"
	"github.com/onceward/onceward/internal/testenv"
)

func newProxy(t *testing.T) *faultnet.Proxy {
	proxy, err := faultnet.Start(testenv.AMQP(t))
	must(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

// bulk is more than the buffers of a connection can take, so its writer blocks.
func bulk(queue string) []engine.Event {
	events, body := eventsFor(queue, 500), make([]byte, safeBody)
	for i := range events {
		events[i].Body = body
	}
	return events
}

func wantDeadline(t *testing.T, c *client, events []engine.Event) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	var results []error
	within(t, "Publish", func() { results = c.Publish(ctx, events) })
	if last := results[len(results)-1]; !errors.Is(last, context.DeadlineExceeded) {
		t.Fatalf("got %v, want the deadline", last)
	}
}

func TestTagsDieWithTheirConnection(t *testing.T) {
	eachQueueType(t, func(t *testing.T, p *peer, queue string) {
		proxy := newProxy(t)
		p.fill(queue, 0, 3, 1)
		in := newClient(t, proxy.URL()).consume(queue)
		stale := []engine.Settler{in.fresh(0), in.fresh(1), in.fresh(2)}
		proxy.Cut()
		for range stale {
			if d := in.next(); !d.Redelivered {
				t.Fatalf("message %s is not marked as redelivered", d.Message.MessageID)
			}
		}
		// The new channel has given out the same three tags.
		for _, s := range stale {
			s.Ack()
		}
		p.fill(queue, 3, 1, 1)
		in.fresh(3).Ack()
		in.stop()
		p.awaitReady(queue, 3)
		if got := ids(p.drain(queue)); got != "0 1 2" || in.ups != 2 {
			t.Errorf("left in the queue: %s, after %d subscriptions", got, in.ups)
		}
	})
}

func TestHeartbeatsFindABlackHole(t *testing.T) {
	t.Parallel()
	p, proxy := newPeer(t, testenv.AMQP(t)), newProxy(t)
	c, queue := newClient(t, proxy.URL()+"?heartbeat=2"), p.queue(nil)
	in := c.consume(queue)
	c.expect(eventsFor(queue, 1), nil)
	in.fresh(0).Ack()

	proxy.Blackhole()
	var results []error
	within(t, "Publish", func() { results = c.Publish(t.Context(), bulk(queue)) })
	wantUnknown(t, results)
	in.await("the subscription to go down", func() bool { return !in.live })

	proxy.Cut()
	proxy.Restore()
	in.awaitUps(2)
	c.expect(eventsFor(queue, 1), nil)
}

func TestBlackHoleDelaysNoStop(t *testing.T) {
	t.Parallel()
	p, proxy := newPeer(t, testenv.AMQP(t)), newProxy(t)
	patient := proxy.URL() + "?heartbeat=60&connection_timeout=60000"
	c, idle, queue := newClient(t, patient), newClient(t, patient), p.queue(nil)
	in := c.consume(queue)
	c.expect(eventsFor(queue, 1), nil)
	idle.expect(eventsFor(queue, 1), nil)
	held := in.next()

	proxy.Blackhole()
	wantDeadline(t, c, bulk(queue))
	wantDeadline(t, c, eventsFor(queue, 1)) // This one is stuck in the handshake.
	connecting := c.consume(queue)
	held.Settler.Ack()
	in.cancel()
	within(t, "Close", func() { _ = idle.Close() })
	in.stop()
	connecting.stop()
}

func TestDeadNodesArePassedOver(t *testing.T) {
	t.Parallel()
	p, closed, silent, alive := newPeer(t, testenv.AMQP(t)), newProxy(t), newProxy(t), newProxy(t)
	closed.Refuse()
	silent.Blackhole()
	urls := []string{closed.URL(), silent.URL() + "?connection_timeout=200", alive.URL()}
	queue := p.queue(nil)
	newClient(t, urls...).expect(eventsFor(queue, 1), nil)
	in := newClient(t, urls...).consume(queue)
	in.fresh(0).Ack()

	closed.Restore()
	alive.Close()
	in.awaitUps(2)
}

func TestFailuresNameTheCauseAndNotThePassword(t *testing.T) {
	t.Parallel()
	u, err := url.Parse(testenv.AMQP(t))
	must(t, err)
	u.User = url.UserPassword(u.User.Username(), "s3cret")
	c := newClient(t, u.String())
	in := c.consume("unused")
	results := c.Publish(t.Context(), eventsFor("unused", 1))
	wantUnknown(t, results)
	testenv.Eventually(t, "the warning", func() bool { return c.logText() != "" })
	in.stop()
	for _, text := range []string{results[0].Error(), c.logText()} {
		if strings.Contains(text, "s3cret") || !strings.Contains(text, "password") || !strings.Contains(text, u.Host) {
			t.Errorf("got %s", text)
		}
	}
}
