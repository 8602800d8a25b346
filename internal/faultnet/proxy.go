// Package faultnet is a loopback TCP proxy that breaks the network between a client and a test
// server on demand. All methods are safe for concurrent use.
package faultnet

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy forwards connections to one server.
type Proxy struct {
	listener net.Listener
	url      url.URL
	latency  atomic.Int64
	trap     atomic.Pointer[trap]
	running  sync.WaitGroup

	mu       sync.Mutex
	target   string
	refusing bool
	restored chan struct{}   // non-nil during a black hole; closed at its end
	era      context.Context // the open connections end with it
	endEra   context.CancelFunc
}

// Start puts a proxy in front of the server at serverURL, which must name a loopback host and a port.
func Start(serverURL string) (*Proxy, error) {
	server, err := parse(serverURL)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, url: *server, target: server.Host}
	p.url.Host = listener.Addr().String()
	p.era, p.endEra = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	return p, nil
}

func parse(serverURL string) (*url.URL, error) {
	u, err := url.Parse(serverURL)
	if err != nil || u.Port() == "" {
		// The parser's own error would quote the password.
		return nil, errors.New("faultnet: the server must be given as a URL with a host and a port")
	}
	if u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return nil, errors.New("faultnet: the server must be on loopback")
	}
	return u, nil
}

// URL is the URL given to Start, with the proxy's address in place of the server's.
func (p *Proxy) URL() string { return p.url.String() }

// Retarget sends new connections to the host and port of serverURL, as a failover would.
func (p *Proxy) Retarget(serverURL string) error {
	server, err := parse(serverURL)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = server.Host
	return nil
}

// Cut closes every open connection, on both sides. New ones are not affected.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endEra()
	p.era, p.endEra = context.WithCancel(context.Background())
}

// Refuse closes new connections at once, until Restore. For a full outage, follow it with Cut.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = true
}

// Blackhole makes open and new connections silent until Restore: no data arrives, and neither side
// learns that the other has closed. TCP keepalives are still answered, by the proxy's own sockets.
func (p *Proxy) Blackhole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.restored == nil {
		p.restored = make(chan struct{})
	}
}

// Restore ends Refuse and Blackhole. What a black hole held back is delivered, as TCP would resend
// it; to lose it, call Cut first.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = false
	if p.restored != nil {
		close(p.restored)
		p.restored = nil
	}
}

// SetLatency adds at least roundTrip to every round trip; pipelined requests wait only once. All of
// it is added to the server's replies, because each timer can run up to a millisecond late.
func (p *Proxy) SetLatency(roundTrip time.Duration) { p.latency.Store(int64(roundTrip)) }

// Close stops the proxy and closes its connections. Later calls do nothing.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.running.Wait()
}

func (p *Proxy) accept() {
	defer p.Cut()
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		era, target, refusing := p.era, p.target, p.refusing
		p.mu.Unlock()
		if refusing {
			_ = client.Close()
			continue
		}
		p.running.Go(func() { p.link(era, client, target) })
	}
}

// passable waits out a black hole, and reports whether the connection is still wanted.
func (p *Proxy) passable(ctx context.Context) bool {
	p.mu.Lock()
	restored := p.restored
	p.mu.Unlock()
	if restored != nil {
		select {
		case <-restored:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (p *Proxy) speaksPostgres() bool { return strings.HasPrefix(p.url.Scheme, "postgres") }
