package amqpproxy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

const (
	protocolHeader = "AMQP\x00\x00\x09\x01"

	// A frame is its type, channel and size, then the payload, then frameEnd.
	framePrefix = 7
	frameEnd    = 0xCE
	// maxPayload is far above the 128 KiB that RabbitMQ negotiates by default.
	maxPayload = 128 << 20

	methodFrame = 1
	headerFrame = 2
)

// A method is its class and its number, as they stand on the wire.
type method uint32

const (
	channelOpen       method = 20<<16 | 10
	channelClose      method = 20<<16 | 40
	queueDeclare      method = 50<<16 | 10
	queueBind         method = 50<<16 | 20
	basicConsume      method = 60<<16 | 20
	basicConsumeOK    method = 60<<16 | 21
	basicDeliver      method = 60<<16 | 60
	basicGet          method = 60<<16 | 70
	basicGetOK        method = 60<<16 | 71
	basicAck          method = 60<<16 | 80
	basicReject       method = 60<<16 | 90
	basicRecoverAsync method = 60<<16 | 100
	basicRecover      method = 60<<16 | 110
	basicNack         method = 60<<16 | 120
)

var errNotAFrame = errors.New("not an AMQP 0-9-1 frame")

// A frame is the bytes of one whole frame.
type frame []byte

func readFrame(r io.Reader) (frame, error) {
	var b bytes.Buffer // grows with what arrives, not with what the prefix claims
	if _, err := io.CopyN(&b, r, framePrefix); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(b.Bytes()[3:])
	if size > maxPayload {
		return nil, errNotAFrame
	}
	if _, err := io.CopyN(&b, r, int64(size)+1); err != nil {
		return nil, err
	}
	if b.Bytes()[b.Len()-1] != frameEnd {
		return nil, errNotAFrame
	}
	return b.Bytes(), nil
}

func (f frame) channel() uint16 { return binary.BigEndian.Uint16(f[1:]) }

func (f frame) payload() *fields { return &fields{f[framePrefix : len(f)-1]} }

// method is zero for other kinds of frame.
func (f frame) method() (method, *fields) {
	args := f.payload()
	if f[0] != methodFrame {
		return 0, args
	}
	return method(args.number(4)), args
}

// messageID reads a content header.
func (f frame) messageID() string {
	const headersFlag, deliveryModeFlag, priorityFlag, messageIDFlag = 1 << 13, 1 << 12, 1 << 11, 1 << 7
	properties := f.payload()
	properties.take(12) // class, weight and body size
	flags := properties.number(2)
	if flags&messageIDFlag == 0 {
		return ""
	}
	for flag := uint64(1 << 15); flag > messageIDFlag; flag >>= 1 {
		switch flags & flag {
		case 0:
		case headersFlag:
			properties.take(properties.number(4))
		case deliveryModeFlag, priorityFlag:
			properties.take(1)
		default:
			properties.text()
		}
	}
	return properties.text()
}

// unknownAck acknowledges a tag that was never delivered, for which a broker closes the channel.
func unknownAck(channel uint16) frame {
	f := binary.BigEndian.AppendUint16([]byte{methodFrame}, channel)
	f = binary.BigEndian.AppendUint32(f, 4+8+1)
	f = binary.BigEndian.AppendUint32(f, uint32(basicAck))
	f = binary.BigEndian.AppendUint64(f, math.MaxInt64)
	return append(f, 0, frameEnd)
}

// fields reads a payload from its start. Past the end all is zero: refusing a malformed frame is
// left to the peer.
type fields struct{ rest []byte }

func (f *fields) take(n uint64) []byte {
	if n > uint64(len(f.rest)) {
		f.rest = nil
		return nil
	}
	taken := f.rest[:n]
	f.rest = f.rest[n:]
	return taken
}

func (f *fields) number(size uint64) (n uint64) {
	for _, b := range f.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (f *fields) text() string { return string(f.take(f.number(1))) }

// queue reads the reserved number and the name with which methods on a queue begin.
func (f *fields) queue() string {
	f.take(2)
	return f.text()
}

// bits reads a run of flags.
func (f *fields) bits() (set [8]bool) {
	packed := f.number(1)
	for i := range set {
		set[i] = packed>>i&1 == 1
	}
	return set
}
