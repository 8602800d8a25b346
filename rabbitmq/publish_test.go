package rabbitmq

import (
	"bytes"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/testenv"
)

// wantOnce checks that the queue holds, in order, one copy of each event with no verdict.
func wantOnce(t *testing.T, p *peer, queue string, events []engine.Event, verdicts map[int]error) {
	t.Helper()
	var want []string
	for i := range events {
		if verdicts[i] == nil {
			want = append(want, events[i].MessageID)
		}
	}
	if got := ids(p.drain(queue)); got != strings.Join(want, " ") {
		t.Errorf("the queue holds %.300s", got)
	}
}

func TestEventArrivesAsGiven(t *testing.T) {
	eachQueueType(t, func(t *testing.T, p *peer, queue string) {
		e := engine.Event{
			RoutingKey: queue, MessageID: "m-1", ContentType: "application/octet-stream",
			Headers: map[string]string{"tenant": "é"}, Body: bytes.Repeat([]byte{0, 0xff, 0xce}, maxFrame),
		}
		start := time.Now().Truncate(time.Second)
		newClient(t, p.url).expect([]engine.Event{e}, nil)
		d := p.drain(queue)[0]
		if d.MessageId != e.MessageID || d.ContentType != e.ContentType || d.Headers["tenant"] != "é" ||
			!bytes.Equal(d.Body, e.Body) || d.DeliveryMode != amqp.Persistent || d.Timestamp.Before(start) {
			d.Body = nil
			t.Errorf("got %+v", d)
		}
	})
}

func TestConcurrentCallsGetTheirOwnResults(t *testing.T) {
	eachQueueType(t, func(t *testing.T, p *peer, queue string) {
		const calls, count = maxPublishers + 2, maxWave + 10
		c := newClient(t, p.url)
		var wg sync.WaitGroup
		for call := range calls {
			wg.Go(func() {
				events := eventsFor(queue, count)
				events[call].RoutingKey = queue + "-missing"
				for i, err := range c.Publish(t.Context(), events) {
					if (err != nil) != (i == call) {
						t.Errorf("call %d, event %d: %v", call, i, err)
					}
				}
			})
		}
		wg.Wait()
		if got := p.inspect(queue).Messages; got != calls*(count-1) {
			t.Errorf("the queue holds %d messages", got)
		}
	})
}

func TestReturnsFindTheirEventAmongTwins(t *testing.T) {
	t.Parallel()
	p := newPeer(t, testenv.AMQP(t))
	queue, exchange := p.queue(nil), p.exchange(p.name(), amqp.ExchangeHeaders)
	must(t, p.ch.QueueBind(queue, "", exchange, false, amqp.Table{"wanted": "yes"}))
	var events []engine.Event
	verdicts := map[int]error{}
	for i, wanted := range []string{"yes", "yes", "no", "yes", "no", "no", "yes"} {
		events = append(events, engine.Event{Exchange: exchange, MessageID: "same", Headers: map[string]string{"wanted": wanted}})
		if wanted == "no" {
			verdicts[i] = engine.ErrUnroutable
		}
	}
	newClient(t, p.url).expect(events, verdicts)
	wantOnce(t, p, queue, events, verdicts)
}

func TestNoReturnIsLost(t *testing.T) {
	t.Parallel()
	events, verdicts := eventsFor(testenv.Name(t), 2*maxWave+10), map[int]error{}
	for i := range events {
		verdicts[i] = engine.ErrUnroutable
	}
	newClient(t, testenv.AMQP(t)).expect(events, verdicts)
}

func TestMissingExchangeCostsOthersNothing(t *testing.T) {
	t.Parallel()
	p := newPeer(t, testenv.AMQP(t))
	c, queue, missing := newClient(t, p.url), p.queue(nil), p.name()
	events, verdicts := eventsFor(queue, 600), map[int]error{}
	for i := 1; i < len(events); i += 2 {
		events[i].Exchange, verdicts[i] = missing, engine.ErrRefused
	}
	if err := c.expect(events, verdicts)[599]; !strings.Contains(err.Error(), "no exchange") {
		t.Errorf("the broker's reason is missing: %v", err)
	}
	wantOnce(t, p, queue, events, verdicts)

	must(t, p.ch.QueueBind(queue, "", p.exchange(missing, amqp.ExchangeFanout), false, nil))
	c.expect(events, nil)
	wantOnce(t, p, queue, events, nil)

	// The client now trusts the exchange, so its deletion strikes in the middle of a wave.
	must(t, p.ch.ExchangeDelete(missing, false, false))
	c.expect(events, verdicts)
	copies := map[string]int{}
	for _, d := range p.drain(queue) {
		copies[d.MessageId]++
	}
	for i := 0; i < len(events); i += 2 {
		if n := copies[strconv.Itoa(i)]; n < 1 || n > 2 {
			t.Errorf("%d copies of event %d", n, i)
		}
	}
}

func TestNackIsAVerdictOnThatEvent(t *testing.T) {
	t.Parallel()
	p := newPeer(t, testenv.AMQP(t))
	open, full := p.queue(nil), p.queue(amqp.Table{"x-max-length": int32(1), "x-overflow": "reject-publish"})
	p.fill(full, 0, 1, 1)
	events, verdicts := eventsFor(open, 20), map[int]error{}
	for _, i := range []int{3, 4, 19} {
		events[i].RoutingKey, verdicts[i] = full, engine.ErrRefused
	}
	newClient(t, p.url).expect(events, verdicts)
	wantOnce(t, p, open, events, verdicts)
}

func TestWhatWouldCloseTheConnectionIsNotSent(t *testing.T) {
	eachQueueType(t, func(t *testing.T, p *peer, queue string) {
		long, fits := strings.Repeat("x", maxName+1), strings.Repeat("x", maxName)
		largest := map[string]string{"h": strings.Repeat("x", maxFrame-frameReserve-headerOverhead-1)}
		many := map[string]string{}
		for i := range maxFields + 1 {
			many[strconv.Itoa(i)] = ""
		}
		events, verdicts := []engine.Event{
			{RoutingKey: queue, MessageID: long},
			{RoutingKey: long},
			{RoutingKey: queue, Exchange: long},
			{RoutingKey: queue, ContentType: long},
			{RoutingKey: queue, Headers: map[string]string{long: ""}},
			{RoutingKey: queue, Headers: map[string]string{"hh": largest["h"]}},
			{RoutingKey: queue, Headers: map[string]string{"CC": "x"}},
			{RoutingKey: queue, Headers: many},
			{RoutingKey: queue, MessageID: fits, ContentType: fits, Headers: largest},
		}, map[int]error{}
		for i := range len(events) - 1 {
			verdicts[i] = engine.ErrRefused
		}
		c := newClient(t, p.url)
		c.expect(events, verdicts)
		// The second delivery has the headers that the broker adds.
		for range 2 {
			in := c.consume(queue)
			if m := in.next().Message; m.MessageID != fits || m.Headers["h"] != largest["h"] {
				t.Errorf("got message %q", m.MessageID)
			}
			in.stop()
		}
	})
}

func BenchmarkPublish(b *testing.B) {
	for _, kind := range []string{amqp.QueueTypeClassic, amqp.QueueTypeQuorum} {
		b.Run(kind, func(b *testing.B) {
			p := newPeer(b, testenv.AMQP(b))
			c, events := newClient(b, p.url), eventsFor(p.queue(amqp.Table{amqp.QueueTypeArg: kind}), 500)
			for b.Loop() {
				c.expect(events, nil)
			}
			b.ReportMetric(float64(b.N*len(events))/b.Elapsed().Seconds(), "msg/s")
		})
	}
}
