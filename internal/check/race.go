package check

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/amqpproxy"
)

// A gate holds deliveries back until it is opened.
type gate struct {
	opened chan struct{}
	open   func()

	mu      sync.Mutex
	waiting map[*instance]bool
}

func newGate() *gate {
	g := &gate{opened: make(chan struct{}), waiting: map[*instance]bool{}}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	return g
}

func (g *gate) hold(in *instance, e amqpproxy.Event) amqpproxy.Action {
	if e.Kind == amqpproxy.Delivered {
		g.mu.Lock()
		g.waiting[in] = true
		g.mu.Unlock()
		<-g.opened
	}
	return amqpproxy.Pass
}

func (g *gate) instances() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.waiting)
}

// maxCopies allows for an instance with many subscriptions, each of which takes its turn at a copy.
const maxCopies = 32

func (s *session) race(ctx context.Context, r *run) error {
	if len(s.instances) == 1 {
		if err := s.launch(ctx); err != nil {
			return harmless{fmt.Errorf("a second instance did not start (if only one ever runs, add --skip %s): %w", twoInstances, err)}
		}
	}
	k := s.newKeys(r, 1)[0]
	met, err := s.deliverToBoth(ctx, k)
	if err == nil {
		err = s.requireEffect(ctx, s.Message.Body, k)
	}
	if err != nil {
		return err
	}
	if !met {
		return inapplicable("the broker gave every copy to one instance, as it does with a single active consumer")
	}
	return nil
}

func (s *session) deliverToBoth(ctx context.Context, k *key) (met bool, err error) {
	g := newGate()
	defer g.open()
	s.book.setTrap(g.hold)
	for sent, batch := 0, []*key{k, k}; sent < maxCopies; batch = append(batch, batch...)[:sent] {
		if err := s.send(ctx, s.Message.Body, batch...); err != nil {
			return false, err
		}
		sent += len(batch)
		err := s.await(ctx, 500*time.Millisecond+s.pace, func() (bool, error) { return g.instances() == 2, nil })
		if !errors.Is(err, errDeadline) {
			return err == nil, err
		}
	}
	return false, nil
}

// keepOne ends the second instance after the races.
func (s *session) keepOne(ctx context.Context) error {
	if len(s.instances) < 2 {
		return nil
	}
	if err := s.linger(ctx); err != nil {
		return err
	}
	return s.retire(ctx, s.instances[1])
}
