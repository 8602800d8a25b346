// Package amqpproxy stands on loopback between a consumer and its broker. It reports each delivery
// and what became of it, and can hold a delivery back or keep an acknowledgement from arriving.
package amqpproxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Kind is what an Event reports.
type Kind int

// These kinds are about Event.Queue.
const (
	// Needed: the client makes a request that fails unless the queue exists.
	Needed Kind = iota
	Subscribed
	// Polled: the client sends basic.get.
	Polled
)

// These kinds are about Event.Deliveries. Unless it is AutoAck, what is Delivered is later settled
// by one of the other four.
const (
	Delivered Kind = iota + Polled + 1
	// Acknowledged settles only if the Observer answers Pass. Otherwise Abandoned follows.
	Acknowledged
	// Rejected: the broker drops the message, or dead-letters it.
	Rejected
	Requeued
	// Abandoned: the channel or the connection ended first, so the broker requeues the message.
	Abandoned
)

// An Event is what one frame means.
type Event struct {
	Kind       Kind
	Queue      string
	Deliveries []Delivery
}

// A Delivery is one message on its way to the client.
type Delivery struct {
	Queue, MessageID     string
	Redelivered, AutoAck bool
}

// An Action says what becomes of an acknowledgement. It is ignored for other events.
type Action int

const (
	// Pass forwards it.
	Pass Action = iota
	// Sever drops it and ends the connection.
	Sever
	// CloseChannel drops it and has the broker close its channel with an error.
	CloseChannel
)

// An Observer is called before the event's frame is forwarded, and that direction of the connection
// waits for it. Calls may be concurrent.
type Observer func(Event) Action

// A Proxy forwards connections to one broker.
type Proxy struct {
	listener net.Listener
	url      string
	dial     func(context.Context) (net.Conn, error)
	observe  Observer
	open     atomic.Int64
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Start listens on a free loopback port. Clients speak plain AMQP to it, also for an amqps:// broker.
func Start(brokerURL string, observe Observer) (*Proxy, error) {
	broker, err := amqp.ParseURI(brokerURL)
	public, invalid := url.Parse(brokerURL)
	if err != nil || invalid != nil {
		// The parsers' own errors would quote the password.
		return nil, errors.New("the broker must be given as an amqp:// or amqps:// URL")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	public.Scheme, public.Host = "amqp", listener.Addr().String()
	dial := new(net.Dialer).DialContext
	if broker.Scheme == "amqps" {
		dial = new(tls.Dialer).DialContext
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Proxy{listener: listener, url: public.String(), observe: observe, stop: stop}
	p.dial = func(ctx context.Context) (net.Conn, error) {
		return dial(ctx, "tcp", net.JoinHostPort(broker.Host, strconv.Itoa(broker.Port)))
	}
	p.running.Go(func() { p.accept(ctx) })
	return p, nil
}

// URL is the URL given to Start, with the proxy's address in place of the broker's.
func (p *Proxy) URL() string { return p.url }

// Connections counts the connections that may yet cause an event.
func (p *Proxy) Connections() int { return int(p.open.Load()) }

// Close ends every connection, and returns after the last event.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.stop()
	p.running.Wait()
}

func (p *Proxy) accept(ctx context.Context) {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.open.Add(1)
		p.running.Go(func() {
			defer p.open.Add(-1)
			p.link(ctx, client)
		})
	}
}

// link lets each direction run to its own end, so that what a client wrote before it was killed
// still reaches the broker, as it would with no proxy.
func (p *Proxy) link(ctx context.Context, client net.Conn) {
	defer client.Close()
	broker, err := p.dial(ctx)
	if err != nil {
		return
	}
	defer broker.Close()
	defer context.AfterFunc(ctx, func() { _, _ = client.Close(), broker.Close() })()

	t := newTracker()
	var requests sync.WaitGroup
	requests.Go(func() {
		p.carryRequests(t, bufio.NewReader(client), broker)
		_ = broker.(interface{ CloseWrite() error }).CloseWrite()
	})
	p.carryReplies(t, bufio.NewReader(broker), client)
	_ = client.Close()
	requests.Wait()
	p.report(t.closeAll())
}

func (p *Proxy) carryRequests(t *tracker, client io.Reader, broker io.Writer) {
	if _, err := io.CopyN(broker, client, int64(len(protocolHeader))); err != nil {
		return
	}
	for {
		f, err := readFrame(client)
		if err != nil {
			return
		}
		switch p.report(t.fromClient(f)) {
		case Sever:
			return
		case CloseChannel:
			p.report(t.close(f.channel()))
			f = unknownAck(f.channel())
		}
		if _, err := broker.Write(f); err != nil {
			return
		}
	}
}

func (p *Proxy) carryReplies(t *tracker, broker io.Reader, client io.Writer) {
	for {
		f, err := readFrame(broker)
		if err != nil {
			return
		}
		p.report(t.fromBroker(f))
		_, _ = client.Write(f) // what is sent to a dead client was delivered all the same
	}
}

func (p *Proxy) report(events []Event) Action {
	for _, e := range events {
		if action := p.observe(e); action != Pass && e.Kind == Acknowledged {
			p.observe(Event{Kind: Abandoned, Deliveries: e.Deliveries})
			return action
		}
	}
	return Pass
}
