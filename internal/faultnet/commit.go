package faultnet

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
)

// DropCommitReply lets one PostgreSQL COMMIT through, drops its reply and closes that connection.
// The returned channel is closed once the server has committed. A later call replaces this one.
//
// With a marker, it waits for a transaction in which the client sends those bytes, after this
// call. Choose a value, such as a key, and not SQL text, which a client that has prepared the
// statement does not send again. Connections that use TLS cannot be read and are never chosen.
func (p *Proxy) DropCommitReply(marker []byte) <-chan struct{} {
	t := &trap{marker: bytes.Clone(marker), sprung: make(chan struct{})}
	p.trap.Store(t)
	return t.sprung
}

type trap struct {
	marker []byte
	sprung chan struct{}
}

// A server message is a type byte, a length that counts itself, and a body.
const (
	headerSize     = 5
	commitComplete = "C\x00\x00\x00\x0bCOMMIT\x00"
	readyAndIdle   = "Z\x00\x00\x00\x05I"
)

type framing int

const (
	negotiating framing = iota
	plain
	encrypted
)

// A commitWatch follows one PostgreSQL connection. It looks for the server's reply and not for the
// client's COMMIT, which may be prepared or pipelined, and may end in a rollback.
type commitWatch struct {
	armed *atomic.Pointer[trap]

	mu       sync.Mutex
	framing  framing
	partial  []byte // the server's unfinished message
	tail     []byte // the client's last bytes, for a marker split between reads
	marked   *trap  // the trap whose marker this transaction carried
	executed bool   // whether a statement has ended since the server was last ready
}

func (w *commitWatch) request(read []byte) (pass []byte, last bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.armed.Load()
	if t == nil {
		w.tail = nil
		return read, false
	}
	recent := slices.Concat(w.tail, read)
	if bytes.Contains(recent, t.marker) {
		w.marked = t
	}
	w.tail = recent[len(recent)-min(len(recent), max(len(t.marker)-1, 0)):]
	return read, false
}

func (w *commitWatch) reply(read []byte) (pass []byte, last bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.partial = append(w.partial, read...)
	data, done := w.partial, w.negotiate()
	for w.framing == plain && len(data)-done >= headerSize {
		end := done + 1 + int(binary.BigEndian.Uint32(data[done+1:]))
		if end > len(data) {
			break
		}
		if w.springs(data[done:end]) {
			return data[:done], true
		}
		done = end
	}
	w.partial = data[done:]
	return data[:done], false
}

// negotiate counts the leading bytes of w.partial that are not plain messages. A server answers a
// request for encryption with one bare byte, N for no.
func (w *commitWatch) negotiate() (unframed int) {
	for w.framing == negotiating && unframed < len(w.partial) {
		switch w.partial[unframed] {
		case 'N':
			unframed++
		case 'R', 'E', 'v':
			w.framing = plain
		default:
			w.framing = encrypted
		}
	}
	if w.framing == encrypted {
		return len(w.partial)
	}
	return unframed
}

// springs reports whether message is the reply to drop.
func (w *commitWatch) springs(message []byte) bool {
	t := w.armed.Load()
	switch message[0] {
	case 'C', 'E':
		w.executed = true
	case 'Z':
		// A round trip that only prepares statements comes before their transaction, not after it.
		if w.executed && string(message) == readyAndIdle {
			w.marked = nil
		}
		w.executed = false
	}
	if t == nil || w.marked != t || string(message) != commitComplete || !w.armed.CompareAndSwap(t, nil) {
		return false
	}
	close(t.sprung)
	return true
}
