package rabbitmq

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/testenv"
)

func TestBacklogArrivesInOrderAndOnce(t *testing.T) {
	eachQueueType(t, func(t *testing.T, p *peer, queue string) {
		const count = 2*maxPrefetch + 100
		p.fill(queue, 0, count, 50)
		in := newClient(t, p.url).consume(queue)
		for i := range count - maxPrefetch {
			in.fresh(i).Ack()
		}
		// These all arrive unacknowledged only if the prefetch has grown.
		var held []engine.Settler
		for i := count - maxPrefetch; i < count; i++ {
			held = append(held, in.fresh(i))
		}
		for _, s := range held {
			s.Ack()
		}
		in.stop()
		if left := p.drain(queue); len(left) > 0 {
			t.Errorf("%d messages are left", len(left))
		}
	})
}

func TestSlowMessageNeitherStallsNorIsAcknowledged(t *testing.T) {
	eachQueueType(t, func(t *testing.T, p *peer, queue string) {
		const count = 2*maxPrefetch + 100
		p.fill(queue, 0, count, 50)
		in := newClient(t, p.url).consume(queue)
		for i := range count {
			if s := in.fresh(i); i != 3 && i != 100 {
				s.Ack()
			}
		}
		in.stop()
		p.awaitReady(queue, 2)
		if got := ids(p.drain(queue)); got != "3 100" {
			t.Errorf("left in the queue: %.200s", got)
		}
	})
}

func TestStopWaitsForWhatWasHandedOver(t *testing.T) {
	eachQueueType(t, func(t *testing.T, p *peer, queue string) {
		p.fill(queue, 0, 3, 50)
		in := newClient(t, p.url).consume(queue)
		first, second, third := in.fresh(0), in.fresh(1), in.fresh(2)
		in.cancel()
		in.await("the subscription to go down", func() bool { return !in.live })
		p.fill(queue, 3, 1, 50)
		third.Ack()
		second.Abandon()
		select {
		case <-in.done:
			t.Fatal("Consume returned with a message unsettled")
		default:
		}
		first.Ack()
		in.stop()
		p.awaitReady(queue, 2)
		if got := ids(p.drain(queue)); got != "1 3" || len(in.mail) > 0 {
			t.Errorf("left in the queue: %s; handed over after the stop: %d", got, len(in.mail))
		}
	})
}

func TestStopInMidFlowLosesNothing(t *testing.T) {
	eachQueueType(t, func(t *testing.T, p *peer, queue string) {
		const count = 300
		p.fill(queue, 0, count, 50)
		c, acked := newClient(t, p.url), map[string]bool{}
		// The stops fall before, during and after the change of prefetch.
		for _, take := range []int{1, firstPrefetch, firstPrefetch + 1, 100} {
			in := c.consume(queue)
			for range take {
				d := in.next()
				if acked[d.Message.MessageID] {
					t.Fatalf("message %s came again after its acknowledgement", d.Message.MessageID)
				}
				acked[d.Message.MessageID] = true
				d.Settler.Ack()
			}
			in.stop()
		}
		p.awaitReady(queue, count-len(acked))
		if left := p.drain(queue); len(left) != count-len(acked) {
			t.Errorf("%d acknowledged and %d left, of %d", len(acked), len(left), count)
		}
	})
}

func TestLargeBodiesStayWithinTheBudget(t *testing.T) {
	t.Parallel()
	const size = 2 << 20
	for name, small := range map[string]int{"from the start": 0, "after small ones": 50} {
		t.Run(name, func(t *testing.T) {
			eachQueueType(t, func(t *testing.T, p *peer, queue string) {
				const large = 2 * maxHeld / size
				p.fill(queue, 0, small, 50)
				p.fill(queue, small, large, size)
				in := newClient(t, p.url).consume(queue)
				// Settle only when the flow has stopped, to hold as much as the client allows.
				var held []engine.Settler
				for i := 0; i < small+large; {
					select {
					case d := <-in.mail:
						if d.Redelivered {
							t.Fatalf("message %s was requeued", d.Message.MessageID)
						}
						held = append(held, d.Settler)
						i++
					case <-time.After(200 * time.Millisecond):
						for _, s := range held {
							s.Ack()
						}
						held = nil
					}
				}
				in.stop()
				if in.mostHeld > maxHeld+4*size || in.ups != 1 {
					t.Errorf("held %d MiB at once, over %d subscriptions", in.mostHeld>>20, in.ups)
				}
			})
		})
	}
}

func TestMissingQueueIsDeclaredAlsoAfterDeletion(t *testing.T) {
	t.Parallel()
	p := newPeer(t, testenv.AMQP(t))
	queue := p.name()
	in := newClient(t, p.url).consume(queue)
	for round := range 2 {
		in.awaitUps(round + 1)
		// The broker accepts this only if the arguments are the queue's own.
		_, err := p.ch.QueueDeclare(queue, true, false, false, false,
			amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum, "x-delivery-limit": int32(1_000_000_000)})
		must(t, err)
		p.fill(queue, round, 1, 1)
		in.fresh(round).Ack()
		if round == 0 {
			_, err = p.ch.QueueDelete(queue, false, false, false)
			must(t, err)
		}
	}
}

func TestExistingQueueKeepsItsArguments(t *testing.T) {
	t.Parallel()
	p := newPeer(t, testenv.AMQP(t))
	queue := p.queue(amqp.Table{"x-max-priority": int32(3), "x-message-ttl": int32(3_600_000), "x-single-active-consumer": true})
	p.fill(queue, 0, 50, 1)
	c := newClient(t, p.url)
	in := c.consume(queue)
	for i := range 50 {
		in.fresh(i).Ack()
	}
	if log := c.logText(); log != "" {
		t.Error("a failure was logged")
	}
}

func TestBindingWaitsForItsExchangeAndLogsOnce(t *testing.T) {
	t.Parallel()
	p := newPeer(t, testenv.AMQP(t))
	c, queue, exchange := newClient(t, p.url), p.name(), p.name()
	in := c.consume(queue, engine.Binding{Exchange: exchange, RoutingKey: "account.*"})
	in.await("several attempts", func() bool { return in.attempts > 3 })
	p.exchange(exchange, amqp.ExchangeTopic)
	in.awaitUps(1)
	p.send(exchange, "order.placed", amqp.Publishing{})
	p.send(exchange, "account.credited", amqp.Publishing{})
	if m := in.next().Message; m.Exchange != exchange || m.RoutingKey != "account.credited" || m.Headers != nil {
		t.Errorf("got %+v", m)
	}
	if log := c.logText(); strings.Count(log, "level=WARN") != 1 || !strings.Contains(log, "no exchange") ||
		strings.Count(log, "level=INFO") != 1 {
		t.Error("want one warning that names the cause, and one line for the recovery")
	}
}

func TestEveryFieldTypeBecomesText(t *testing.T) {
	t.Parallel()
	p := newPeer(t, testenv.AMQP(t))
	queue, when, body := p.queue(nil), time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC), []byte{0, 0xff, 0xce, '\r', '\n'}
	p.send("", queue, amqp.Publishing{
		MessageId: "id\x00\xff", ContentType: "application/x-protobuf", Type: "Credit", Timestamp: when, Body: body,
		Headers: amqp.Table{
			"text": "é", "bytes": []byte{0xff, 0}, "void": nil, "bool": true, "time": when,
			"i8": int8(-8), "u8": uint8(200), "i16": int16(-16), "u16": uint16(65535), "i32": int32(-32),
			"u32": uint32(math.MaxUint32), "i64": int64(9007199254740993), "f32": float32(0.1), "f64": 1e21,
			"decimal": amqp.Decimal{Scale: 3, Value: 50}, "empty": []any{},
			"table": amqp.Table{"b": []any{int32(1), "<a>", nil, []byte("x"), when}, "a": amqp.Decimal{Scale: 2, Value: 1999}},
		},
	}, amqp.Publishing{Timestamp: time.Unix(when.UnixMilli(), 0), Headers: amqp.Table{"void": nil}})
	in := newClient(t, p.url).consume(queue)
	for _, want := range []engine.Message{{
		Queue: queue, RoutingKey: queue, MessageID: "id\x00\xff", ContentType: "application/x-protobuf",
		Type: "Credit", Timestamp: when, Body: body,
		Headers: map[string]string{
			"text": "é", "bytes": "\xff\x00", "bool": "true", "time": "2026-03-04T05:06:07Z",
			"i8": "-8", "u8": "200", "i16": "-16", "u16": "65535", "i32": "-32",
			"u32": "4294967295", "i64": "9007199254740993", "f32": "0.1", "f64": "1000000000000000000000",
			"decimal": "0.050", "empty": "[]",
			"table": `{"a":19.99,"b":[1,"<a>",null,"x","2026-03-04T05:06:07Z"]}`,
		},
	}, {Queue: queue, RoutingKey: queue, Body: []byte{}}} {
		got := in.next().Message
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
		_, err := json.Marshal(got)
		must(t, err)
	}
}

func TestUnreadableHeaderDoesNotStopTheQueue(t *testing.T) {
	eachQueueType(t, func(t *testing.T, p *peer, queue string) {
		nested := func(depth int) (v any) {
			v = "core"
			for range depth {
				v = amqp.Table{"a": v}
			}
			return v
		}
		p.send("", queue, amqp.Publishing{ContentType: "text/plain", ContentEncoding: "gzip", Headers: amqp.Table{
			"key": "k-1", "deepest": nested(maxDepth), "too deep": nested(maxDepth + 1),
			"longest": make([]any, maxFields), "too long": make([]any, maxFields+1),
		}})
		p.fill(queue, 1, 1, 1)
		in := newClient(t, p.url).consume(queue)
		h := in.next().Message.Headers
		if h["key"] != "k-1" || !strings.Contains(h["deepest"], `{"a":"core"}`) || !strings.Contains(h["too deep"], "core") ||
			strings.Count(h["longest"], "null") != maxFields || len(h["too long"]) != maxFields+1 {
			t.Errorf("got %.300q", h)
		}
		in.fresh(1).Ack()
	})
}

func TestNumbersThatJSONLacksAreQuoted(t *testing.T) {
	got := fieldText([]any{math.NaN(), float32(math.Inf(-1)), 1.5})
	if want := `["NaN","-Inf",1.5]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCloseEndsConsumeAndPublish(t *testing.T) {
	t.Parallel()
	p := newPeer(t, testenv.AMQP(t))
	c, queue := newClient(t, p.url), p.queue(nil)
	in := c.consume(queue)
	in.awaitUps(1)
	must(t, c.Close())
	within(t, "Consume", func() { <-in.done })
	c.expect(eventsFor(queue, 1), map[int]error{0: errClosed})
}

func BenchmarkConsume(b *testing.B) {
	for _, kind := range []string{amqp.QueueTypeClassic, amqp.QueueTypeQuorum} {
		b.Run(kind, func(b *testing.B) {
			p := newPeer(b, testenv.AMQP(b))
			queue := p.queue(amqp.Table{amqp.QueueTypeArg: kind})
			p.fill(queue, 0, b.N, 100)
			b.ReportAllocs()
			b.ResetTimer()
			in := newClient(b, p.url).consume(queue)
			for range b.N {
				(<-in.mail).Settler.Ack()
			}
			in.stop()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
		})
	}
}
