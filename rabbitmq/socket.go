package rabbitmq

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"time"
)

const (
	maxFrame     = 128 << 10
	readBuffer   = 256 << 10
	writeBuffer  = 64 << 10
	writeTimeout = 30 * time.Second
)

// socket is the transport under the AMQP library. It buffers both ways and keeps its own deadlines.
// It must not gain a SetReadDeadline method: the library would wake a goroutine to call it after
// every frame.
type socket struct {
	wire *wire

	in        *bufio.Reader
	frameLeft int64

	mu       sync.Mutex
	out      *bufio.Writer
	batching bool
}

func newSocket(tcp net.Conn, tlsConfig *tls.Config, silence time.Duration, held *budget) *socket {
	w := &wire{tcp: tcp, stream: tcp, silence: silence, held: held, dropped: make(chan struct{})}
	if tlsConfig != nil {
		w.stream = tls.Client(tcp, tlsConfig)
	}
	return &socket{wire: w, in: bufio.NewReaderSize(w, readBuffer), out: bufio.NewWriterSize(w, writeBuffer)}
}

// Read never crosses the end of a frame, so that each is seen here before the library parses it.
func (s *socket) Read(p []byte) (int, error) {
	if s.frameLeft == 0 {
		if err := s.beginFrame(); err != nil {
			return 0, err
		}
	}
	n, err := s.in.Read(p[:min(int64(len(p)), s.frameLeft)])
	s.frameLeft -= int64(n)
	return n, err
}

func (s *socket) beginFrame() error {
	prefix, err := s.in.Peek(framePrefix)
	if err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(prefix[3:]))
	s.frameLeft = framePrefix + size + 1
	if prefix[0] != contentHeaderFrame || size > maxFrame {
		return nil
	}
	frame, err := s.in.Peek(framePrefix + int(size))
	if err == nil {
		tameHeaders(frame[framePrefix:])
	}
	return err
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.out.Write(p)
	if err == nil && !s.batching {
		err = s.out.Flush()
	}
	return n, err
}

func (s *socket) Close() error {
	s.drop()
	return nil
}

// drop ends the connection at once, and with it every call that waits on the broker.
func (s *socket) drop() { s.wire.drop() }

// batch gathers what send writes into few system calls, where the library makes one for each
// message. Send must not wait for a reply. A failed write drops the connection.
func (s *socket) batch(send func()) {
	s.mu.Lock()
	s.batching = true
	s.mu.Unlock()

	send()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.batching = false
	_ = s.out.Flush()
}

// wire is the unbuffered side of a socket.
type wire struct {
	tcp     net.Conn
	stream  net.Conn
	silence time.Duration
	held    *budget

	once    sync.Once
	dropped chan struct{}
}

func (w *wire) Read(p []byte) (int, error) {
	if w.held != nil {
		w.held.awaitRoom(w.dropped)
	}
	if err := w.tcp.SetReadDeadline(time.Now().Add(w.silence)); err != nil {
		return 0, w.check(err)
	}
	n, err := w.stream.Read(p)
	return n, w.check(err)
}

func (w *wire) Write(p []byte) (int, error) {
	if err := w.tcp.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return 0, w.check(err)
	}
	n, err := w.stream.Write(p)
	return n, w.check(err)
}

// check drops the connection after any error. The library would close it only after taking a lock
// that a blocked writer holds.
func (w *wire) check(err error) error {
	if err == nil {
		return nil
	}
	w.drop()
	return withoutAddresses(err)
}

// drop bypasses TLS, whose farewell could block.
func (w *wire) drop() {
	w.once.Do(func() {
		close(w.dropped)
		_ = w.tcp.Close()
	})
}

// withoutAddresses removes the local port from an error, so that repeats of a failure read alike.
func withoutAddresses(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
