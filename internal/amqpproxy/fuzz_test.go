package amqpproxy

import (
	"bytes"
	"io"
	"net"
	"slices"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// FuzzFrames gives each frame of a stream to both directions. The frames must be the stream's own
// bytes, and each delivery must be settled once.
func FuzzFrames(f *testing.F) {
	f.Add([]byte(slices.Concat(
		call(1, channelOpen), call(1, basicConsume, uint16(0), "q", "", byte(0)), call(1, basicConsumeOK, "tag"),
		call(1, basicDeliver, "tag", uint64(1), byte(1)), header(1, "a"), build(8, 0), call(1, basicAck, uint64(1), byte(1)),
		call(1, basicGet, uint16(0), "q", byte(1)), call(1, basicGetOK, uint64(2), byte(0)), header(1, "b"), call(1, channelClose))))
	f.Add([]byte(build(headerFrame, 1, make([]byte, 12), uint16(0xFFFF), "a", "b", uint32(1<<31))))
	f.Add([]byte(slices.Concat(call(1, basicGetOK, uint64(1)), header(1, "a"), call(1, basicGetOK, uint64(2)), header(1, "b"), call(1, basicNack, uint64(2)))))
	f.Fuzz(func(t *testing.T, stream []byte) {
		tr, r := newTracker(), bytes.NewReader(stream)
		var read []byte
		var events []Event
		for next, err := readFrame(r); err == nil; next, err = readFrame(r) {
			read = append(read, next...)
			events = append(append(events, tr.fromClient(next)...), tr.fromBroker(next)...)
		}
		if !bytes.HasPrefix(stream, read) {
			t.Fatal("the frames are not the stream")
		}
		held := map[Delivery]int{}
		for _, e := range append(events, tr.closeAll()...) {
			for _, d := range e.Deliveries {
				if e.Kind != Delivered {
					held[d]--
				} else if !d.AutoAck {
					held[d]++
				}
				if held[d] < 0 {
					t.Fatalf("%+v was settled more often than delivered: %+v", d, events)
				}
			}
		}
		for d, n := range held {
			if n > 0 {
				t.Fatalf("%+v was never settled: %+v", d, events)
			}
		}
	})
}

// clientInMemory opens a channel of the real client library, and returns what that sends from then on.
func clientInMemory(f *testing.F) (*amqp.Channel, io.Reader) {
	const start, tune, openOK, channelOpenOK method = 10<<16 | 10, 10<<16 | 30, 10<<16 | 41, 20<<16 | 11
	client, broker := net.Pipe()
	f.Cleanup(func() { _ = broker.Close() })
	go func() { // a failure here fails the client's calls
		_, _ = io.CopyN(io.Discard, broker, int64(len(protocolHeader)))
		for _, step := range []struct {
			after int
			reply frame
		}{
			{0, call(0, start, byte(0), byte(9), uint32(0), uint32(5), []byte("PLAIN"), uint32(0))},
			{1, call(0, tune, uint16(0), uint32(0), uint16(0))},
			{2, call(0, openOK, "")},
			{1, call(1, channelOpenOK, uint32(0))},
		} {
			for range step.after {
				_, _ = readFrame(broker)
			}
			_, _ = broker.Write(step.reply)
		}
	}()
	conn, err := amqp.Open(client, amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{}}})
	if err != nil {
		f.Fatal(err)
	}
	ch, err := conn.Channel()
	if err != nil {
		f.Fatal(err)
	}
	return ch, broker
}

// FuzzMessageID reads content headers that the client library wrote, with any set of properties.
func FuzzMessageID(f *testing.F) {
	ch, sent := clientInMemory(f)
	f.Add("id", "text", []byte{frameEnd}, uint16(0xFFFF))
	f.Add("", "text", []byte{}, uint16(0x0155))
	f.Fuzz(func(t *testing.T, id, text string, value []byte, present uint16) {
		id, text = id[:min(len(id), 255)], text[:min(len(text), 255)]
		p := amqp.Publishing{MessageId: id, DeliveryMode: uint8(present >> 14), Priority: uint8(present >> 12 & 3)}
		for i, property := range []*string{&p.ContentType, &p.ContentEncoding, &p.CorrelationId, &p.ReplyTo, &p.Expiration, &p.Type, &p.UserId, &p.AppId} {
			if present>>i&1 == 1 {
				*property = text
			}
		}
		if present>>8&1 == 1 {
			p.Headers = amqp.Table{text: value[:min(len(value), 1000)], "nested": amqp.Table{id: []any{text, int32(present)}}}
		}
		published := make(chan error, 1)
		go func() { published <- ch.Publish("", "q", false, false, p) }()
		_, _ = readFrame(sent) // basic.publish
		content, err := readFrame(sent)
		if failure := <-published; failure != nil || err != nil {
			t.Fatal(failure, err)
		}
		if got := content.messageID(); got != id {
			t.Fatalf("message id %q, want %q", got, id)
		}
	})
}

// A consumer with no prefetch limit holds a whole queue. Looking through all of it at each
// acknowledgement would not end before the test's timeout.
func TestAcknowledgingALongBacklogOneByOne(t *testing.T) {
	const backlog = 100_000
	tr := newTracker()
	for tag := range uint64(backlog) {
		tr.fromBroker(call(1, basicDeliver, "tag", tag+1, byte(0)))
		tr.fromBroker(header(1, strconv.FormatUint(tag, 10)))
	}
	for tag := range uint64(backlog) {
		got := ids(tr.fromClient(call(1, basicAck, tag+1, byte(1))), Acknowledged)
		if !slices.Equal(got, []string{strconv.FormatUint(tag, 10)}) {
			t.Fatalf("tag %d settled %v", tag+1, got)
		}
	}
}
