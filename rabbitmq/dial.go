package rabbitmq

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// closeGrace is how long a silent broker can delay the closing of a connection.
const closeGrace = 2 * time.Second

// cluster dials the node that last worked, and the others in rotation when it does not.
type cluster struct {
	nodes []*node
	first atomic.Int64
}

func newCluster(urls []string, baseTLS *tls.Config) (*cluster, error) {
	if len(urls) == 0 {
		return nil, errors.New("rabbitmq: no broker URL")
	}
	c := &cluster{}
	for i, raw := range urls {
		n, err := parseNode(raw, baseTLS)
		if err != nil {
			return nil, fmt.Errorf("rabbitmq: broker URL %d: %w", i+1, err)
		}
		c.nodes = append(c.nodes, n)
	}
	return c, nil
}

// dial tries each node once. The name labels the connection in the broker's listings. If held is
// not nil, the connection reads only while held has room.
func (c *cluster) dial(ctx context.Context, name string, held *budget) (*connection, error) {
	failures := make([]error, len(c.nodes))
	first := int(c.first.Load())
	for step := range c.nodes {
		i := (first + step) % len(c.nodes)
		conn, err := c.nodes[i].dial(ctx, name, held)
		if err == nil {
			conn.node = i
			return conn, nil
		}
		failures[i] = fmt.Errorf("connect to %s: %w", c.nodes[i].addr, err)
		c.passOver(i)
		if ctx.Err() != nil {
			break
		}
	}
	return nil, errors.Join(failures...)
}

// passOver makes the next dial begin after a node that has failed.
func (c *cluster) passOver(node int) {
	c.first.CompareAndSwap(int64(node), int64((node+1)%len(c.nodes)))
}

// connection is an AMQP connection whose socket can be dropped under it. That is the only way to
// interrupt the library, which ignores contexts once a call has begun.
type connection struct {
	amqp *amqp.Connection
	sock *socket
	node int
}

func (n *node) dial(ctx context.Context, name string, held *budget) (*connection, error) {
	tlsConfig, err := n.tlsConfig()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, n.dialTimeout, fmt.Errorf("no answer in %v", n.dialTimeout))
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", n.addr)
	if err != nil {
		return nil, withoutAddresses(err)
	}
	// A healthy broker is never silent for longer than one heartbeat.
	sock := newSocket(tcp, tlsConfig, n.heartbeat*3/2, held)
	keep := context.AfterFunc(ctx, sock.drop)
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName(name)
	conn, err := amqp.Open(sock, amqp.Config{
		SASL:       n.sasl,
		Vhost:      n.uri.Vhost,
		ChannelMax: n.uri.ChannelMax,
		FrameSize:  maxFrame,
		Heartbeat:  n.heartbeat,
		Properties: properties,
		Locale:     "en_US",
	})
	if !keep() {
		err = context.Cause(ctx)
	}
	if err != nil {
		sock.drop()
		return nil, err
	}
	return &connection{amqp: conn, sock: sock}, nil
}

// close says goodbye if the broker answers within closeGrace.
func (c *connection) close() {
	defer time.AfterFunc(closeGrace, c.sock.drop).Stop()
	_ = c.amqp.Close() // The connection is gone either way.
	c.sock.drop()
}

// replyCode returns the code with which the broker closed a channel or connection, or 0.
func replyCode(err error) int {
	if e, ok := errors.AsType[*amqp.Error](err); ok && e.Server {
		return e.Code
	}
	return 0
}

// closeReason waits for the verdict of a NotifyClose listener.
func closeReason(closed <-chan *amqp.Error) error {
	if reason := <-closed; reason != nil {
		return reason
	}
	return amqp.ErrClosed
}
