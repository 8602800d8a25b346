package rabbitmq

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/internal/engine"
)

// errPending marks an event that has no result yet.
var errPending = errors.New("pending")

// Publish sends the events as persistent, mandatory messages and returns one result for each.
// Nil means confirmed and not returned. After an error that is not a verdict on the event itself
// (unroutable or refused), the event may or may not have arrived. It is for the App's own use.
func (b *Broker) Publish(ctx context.Context, events []engine.Event) []error {
	results := make([]error, len(events))
	if len(events) == 0 {
		return results
	}
	for i := range results {
		results[i] = errPending
	}
	ctx, cancel := b.untilClosed(ctx)
	defer cancel()
	if err := b.publish(ctx, events, results); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		err = fmt.Errorf("publish: %w", err)
		for i := range results {
			if errors.Is(results[i], errPending) {
				results[i] = err
			}
		}
	}
	return results
}

// publish has a connection to itself, so dropping that when ctx ends harms no other call.
func (b *Broker) publish(ctx context.Context, events []engine.Event, results []error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case b.turns <- struct{}{}:
		defer func() { <-b.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	p, err := b.borrow(ctx)
	if err != nil {
		return err
	}
	keep := context.AfterFunc(ctx, p.conn.sock.drop)
	err = p.publish(events, results)
	if keep() && err == nil {
		b.giveBack(p)
		return nil
	}
	p.conn.sock.drop()
	b.cluster.passOver(p.conn.node)
	return err
}

func (b *Broker) borrow(ctx context.Context) (*publisher, error) {
	b.mu.Lock()
	for len(b.idle) > 0 {
		p := b.idle[len(b.idle)-1]
		b.idle = b.idle[:len(b.idle)-1]
		if !p.conn.amqp.IsClosed() {
			b.mu.Unlock()
			return p, nil
		}
	}
	b.mu.Unlock()
	conn, err := b.cluster.dial(ctx, "onceward publisher", nil)
	if err != nil {
		return nil, err
	}
	return newPublisher(conn, b.patience), nil
}

func (b *Broker) giveBack(p *publisher) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.life.Err() != nil {
		p.conn.sock.drop()
		return
	}
	b.idle = append(b.idle, p)
}
