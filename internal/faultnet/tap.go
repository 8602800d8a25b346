package faultnet

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"regexp"
	"sync"
)

// A Tap forwards connections to a PostgreSQL server unharmed, and tells of each commit.
type Tap struct {
	url     string
	stop    context.CancelFunc
	running sync.WaitGroup
}

// StartTap calls committed after each COMMIT, and after each write outside a transaction, before the
// client learns of it. serverURL is as for Start. Calls may be concurrent.
func StartTap(serverURL string, committed func()) (*Tap, error) {
	server, err := parse(serverURL)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	public, settings := *server, server.Query()
	settings.Set("sslmode", "disable")
	public.Host, public.RawQuery = listener.Addr().String(), settings.Encode()
	ctx, stop := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	t := &Tap{url: public.String(), stop: stop}
	t.running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			t.running.Go(func() { t.link(ctx, client, server.Host, committed) })
		}
	})
	return t, nil
}

// URL leads through the tap. It turns TLS off, since the tap cannot read it.
func (t *Tap) URL() string { return t.url }

// Close stops the tap and closes its connections.
func (t *Tap) Close() {
	t.stop()
	t.running.Wait()
}

func (t *Tap) link(ctx context.Context, client net.Conn, target string, committed func()) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })()
	t.running.Go(func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	})
	relayReplies(bufio.NewReader(server), client, committed)
}

// changes matches the tags of commands that may have changed data.
var changes = regexp.MustCompile(`^(COMMIT|INSERT|UPDATE|DELETE|MERGE|COPY|CALL|DO)\b`)

func relayReplies(server *bufio.Reader, client io.Writer, committed func()) {
	if !relayNegotiation(server, client) {
		_, _ = io.Copy(client, server)
		return
	}
	var message bytes.Buffer
	for changed := false; ; message.Reset() {
		header, err := server.Peek(headerSize)
		if err != nil {
			return
		}
		if _, err := io.CopyN(&message, server, max(headerSize, 1+int64(binary.BigEndian.Uint32(header[1:])))); err != nil {
			return
		}
		switch kind, body := message.Bytes()[0], message.Bytes()[headerSize:]; {
		case kind == 'E', kind == 'C' && bytes.HasPrefix(body, []byte("ROLLBACK")):
			changed = false
		case kind == 'C':
			changed = changed || changes.Match(body)
		case changed && message.String() == readyAndIdle:
			changed = false
			committed()
		}
		if _, err := message.WriteTo(client); err != nil {
			return
		}
	}
}

// relayNegotiation passes on the answers to requests for encryption, and reports whether plain
// messages follow.
func relayNegotiation(server *bufio.Reader, client io.Writer) bool {
	for {
		first, err := server.Peek(1)
		if err != nil {
			return false
		}
		w := commitWatch{partial: first}
		if w.negotiate(); w.framing != negotiating {
			return w.framing == plain
		}
		if _, err := io.CopyN(client, server, 1); err != nil {
			return false
		}
	}
}
