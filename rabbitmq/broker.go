// Package rabbitmq connects Onceward to RabbitMQ: deliveries in, confirmed publishes out.
//
// Each subscription has a connection of its own, and publishing has others, so a resource alarm
// that blocks publishers never blocks acknowledgements.
package rabbitmq

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine"
)

// maxPublishers bounds the Publish calls that run at once, and so the publishing connections.
const maxPublishers = 4

var errClosed = errors.New("rabbitmq: the broker client is closed")

// Config says how to reach RabbitMQ.
type Config struct {
	// URLs are amqp:// or amqps:// URLs of the nodes of one cluster, tried in rotation. They may
	// carry the parameters cacertfile, certfile, keyfile, server_name_indication, auth_mechanism
	// (plain, amqplain or external), heartbeat (seconds) and connection_timeout (milliseconds).
	URLs []string
	// TLS configures amqps:// connections. A URL's own TLS parameters take precedence.
	TLS *tls.Config
	// Logger hears of subscriptions that fail and recover. Nil means slog.Default().
	Logger *slog.Logger
}

// Broker is a client of one RabbitMQ cluster. It is safe for concurrent use.
type Broker struct {
	cluster *cluster
	log     *slog.Logger

	life context.Context
	end  context.CancelCauseFunc

	// patience is confirmPatience, except in tests.
	patience time.Duration

	turns chan struct{}
	mu    sync.Mutex
	idle  []*publisher
}

var _ engine.Broker = (*Broker)(nil)

// New checks the configuration. It does not connect.
func New(cfg Config) (*Broker, error) {
	cluster, err := newCluster(cfg.URLs, cfg.TLS)
	if err != nil {
		return nil, err
	}
	b := &Broker{
		cluster:  cluster,
		log:      cmp.Or(cfg.Logger, slog.Default()),
		patience: confirmPatience,
		turns:    make(chan struct{}, maxPublishers),
	}
	b.life, b.end = context.WithCancelCause(context.Background())
	return b, nil
}

// Close stops every Consume and Publish as if its context had ended, and closes the publishing
// connections. It takes two seconds at most, whatever the state of the broker.
func (b *Broker) Close() error {
	b.mu.Lock()
	b.end(errClosed)
	idle := b.idle
	b.idle = nil
	b.mu.Unlock()

	var wg sync.WaitGroup
	for _, p := range idle {
		wg.Go(p.conn.close)
	}
	wg.Wait()
	return nil
}

// untilClosed returns a context that also ends when b is closed.
func (b *Broker) untilClosed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if b.life.Err() != nil {
		cancel(errClosed)
	}
	stop := context.AfterFunc(b.life, func() { cancel(errClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
