package amqpproxy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func build(kind byte, channel uint16, parts ...any) frame {
	var payload []byte
	for _, part := range parts {
		if text, ok := part.(string); ok {
			part = append([]byte{byte(len(text))}, text...)
		}
		payload, _ = binary.Append(payload, binary.BigEndian, part)
	}
	f := binary.BigEndian.AppendUint16([]byte{kind}, channel)
	f = binary.BigEndian.AppendUint32(f, uint32(len(payload)))
	return append(append(f, payload...), frameEnd)
}

func call(channel uint16, parts ...any) frame { return build(methodFrame, channel, parts...) }

func header(channel uint16, id string) frame {
	return build(headerFrame, channel, make([]byte, 12), uint16(1<<7), id)
}

func ids(events []Event, kind Kind) (all []string) {
	for _, e := range events {
		for _, d := range e.Deliveries {
			if e.Kind == kind {
				all = append(all, d.MessageID)
			}
		}
	}
	return all
}

func TestEveryDeliveryIsSettledOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tr := newTracker()
		open, last := map[uint16][]uint64{}, map[uint16]uint64{}
		for ch := range uint16(3) {
			tr.fromClient(call(ch, basicConsume, uint16(0), "q", "", byte(0)))
			tr.fromBroker(call(ch, basicConsumeOK, "tag"))
		}
		names := func(ch uint16, tags []uint64) (all []string) {
			for _, tag := range tags {
				all = append(all, fmt.Sprint(ch, "/", tag))
			}
			return all
		}
		for range rapid.IntRange(0, 60).Draw(t, "steps") {
			ch := rapid.Uint16Max(2).Draw(t, "channel")
			if len(open[ch]) == 0 || rapid.Bool().Draw(t, "deliver") {
				last[ch]++
				open[ch] = append(open[ch], last[ch])
				tr.fromBroker(call(ch, basicDeliver, "tag", last[ch], byte(0)))
				tr.fromBroker(header(ch, fmt.Sprint(ch, "/", last[ch])))
				continue
			}
			i := rapid.IntRange(0, len(open[ch])-1).Draw(t, "which")
			way := rapid.SampledFrom([]struct {
				Method method
				Bits   byte
				Kind   Kind
				Many   bool
			}{
				{basicAck, 0, Acknowledged, false}, {basicAck, 1, Acknowledged, true},
				{basicReject, 0, Rejected, false}, {basicReject, 1, Requeued, false},
				{basicNack, 0, Rejected, false}, {basicNack, 1, Rejected, true}, {basicNack, 2, Requeued, false}, {basicNack, 3, Requeued, true},
			}).Draw(t, "way")
			from := i
			if way.Many {
				from = 0
			}
			got := ids(tr.fromClient(call(ch, way.Method, open[ch][i], way.Bits)), way.Kind)
			if want := names(ch, open[ch][from:i+1]); !slices.Equal(got, want) {
				t.Fatalf("settled %v, want %v", got, want)
			}
			open[ch] = slices.Delete(open[ch], from, i+1)
		}
		for ch := range uint16(3) {
			if got, want := ids(tr.close(ch), Abandoned), names(ch, open[ch]); !slices.Equal(got, want) {
				t.Fatalf("abandoned %v, want %v", got, want)
			}
		}
	})
}

func TestDeliveryThatCrossesACloseIsAbandoned(t *testing.T) {
	tr := newTracker()
	tr.fromClient(call(1, basicConsume, uint16(0), "q", "tag", byte(8)))
	tr.fromClient(call(1, channelClose))
	tr.fromBroker(call(1, basicDeliver, "tag", uint64(1), byte(0)))
	events := tr.fromBroker(header(1, "a"))
	if len(ids(events, Delivered)) != 1 || len(ids(events, Abandoned)) != 1 || events[0].Deliveries[0].Queue != "q" {
		t.Fatalf("events: %+v", events)
	}
}

func TestOtherProtocolsAreNotFrames(t *testing.T) {
	for _, stream := range []string{"GET / HTTP/1.1\r\n\r\n", "\x01\x00\x00\x00\x00\x00\x00\x00"} {
		if _, err := readFrame(bytes.NewReader([]byte(stream))); !errors.Is(err, errNotAFrame) {
			t.Errorf("%q: %v", stream, err)
		}
	}
}
