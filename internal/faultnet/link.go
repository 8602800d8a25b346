package faultnet

import (
	"bytes"
	"context"
	"net"
	"time"
)

const (
	readSize = 32 << 10
	// maxHeld bounds the reads in flight in one direction; past it the sender feels back-pressure.
	maxHeld = 1024
)

// A filter sees each read, and returns what to pass on and whether the connection ends after that.
type filter func(read []byte) (pass []byte, last bool)

func passAll(read []byte) ([]byte, bool) { return read, false }

type packet struct {
	data []byte
	due  time.Time
}

// link joins client to a new connection to target, until either side or ctx ends.
func (p *Proxy) link(ctx context.Context, client net.Conn, target string) {
	defer client.Close()
	if !p.passable(ctx) {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()

	requests, replies := filter(passAll), filter(passAll)
	if p.speaksPostgres() {
		watch := &commitWatch{armed: &p.trap}
		requests, replies = watch.request, watch.reply
	}
	ctx, end := context.WithCancel(ctx)
	carry := func(from, to net.Conn, see filter, delay func() time.Duration) {
		held := make(chan packet, maxHeld)
		p.running.Go(func() { receive(ctx, from, held, see, delay) })
		p.running.Go(func() { defer end(); p.deliver(ctx, held, to) })
	}
	carry(client, server, requests, func() time.Duration { return 0 })
	carry(server, client, replies, func() time.Duration { return time.Duration(p.latency.Load()) })
	<-ctx.Done()
}

func receive(ctx context.Context, from net.Conn, held chan<- packet, see filter, delay func() time.Duration) {
	defer close(held)
	buffer := make([]byte, readSize)
	for {
		n, err := from.Read(buffer)
		data, last := see(bytes.Clone(buffer[:n]))
		select {
		case held <- packet{data, time.Now().Add(delay())}:
		case <-ctx.Done():
			return
		}
		if last || err != nil {
			return
		}
	}
}

// deliver writes packets when they are due. A sender's end is a packet too, perhaps an empty one,
// so it is delayed and held back like data.
func (p *Proxy) deliver(ctx context.Context, held <-chan packet, to net.Conn) {
	for next := range held {
		if wait := time.Until(next.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
		}
		if !p.passable(ctx) {
			return
		}
		if _, err := to.Write(next.data); err != nil {
			return
		}
	}
}
