package rabbitmq

import (
	"math"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// gapPatience is how long finished messages wait for an unfinished one ahead of them.
	gapPatience = 50 * time.Millisecond
	// ackSpacing follows each write, so a busy line sends few acknowledgements and an idle one
	// delays none.
	ackSpacing = time.Millisecond
	// While most deliveries are still being worked on, nothing is waiting for more, and the spacing
	// grows to ackLeisure. Each acknowledgement costs a quorum queue a write to its log.
	ackLeisure = 40 * time.Millisecond
)

// acker sends the acknowledgements of one channel. Once run has returned nothing reads the window,
// which is what makes the tags of a dead channel harmless.
type acker struct {
	ch   *amqp.Channel
	sock *socket
	held *budget
	wake chan struct{}
	// hurry is signalled once an eighth of the deliveries in hand are finished.
	hurry chan struct{}

	// sending is held to write acknowledgements, or to keep them back.
	sending sync.Mutex

	mu     sync.Mutex
	window window
	// working counts the deliveries that are not finished, and finished those since the last write.
	working, finished int
}

// receipt is the engine.Settler of one delivery.
type receipt struct {
	acker *acker
	tag   uint64
	size  int
}

func (a *acker) track(tag uint64, size int) *receipt {
	a.held.take(size)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.window.add(tag)
	a.working++
	return &receipt{acker: a, tag: tag, size: size}
}

func (r *receipt) Ack() {
	a := r.acker
	a.mu.Lock()
	a.window.finish(r.tag)
	a.working--
	a.finished++
	urgent := 7*a.finished >= a.working
	a.mu.Unlock()
	// Released second, so that an empty budget means the window knows of every Ack.
	a.held.release(r.size)
	if signal(a.wake); urgent {
		signal(a.hurry)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (r *receipt) Abandon() { r.acker.held.release(r.size) }

// run acknowledges until stop is closed, and then sends all that it owes.
func (a *acker) run(stop <-chan struct{}) {
	var (
		aged               <-chan time.Time
		overtaker, overdue uint64
	)
	for {
		select {
		case <-a.wake:
		case <-aged:
			overdue, aged = overtaker, nil
		case <-stop:
			a.flush(math.MaxUint64)
			return
		}
		if newest, gap := a.flush(overdue); gap && aged == nil && newest > overdue {
			overtaker, aged = newest, time.After(gapPatience)
		}
		time.Sleep(ackSpacing)
		select {
		case <-a.hurry:
		case <-time.After(ackLeisure):
		case <-stop:
		}
	}
}

// flush sends what is due. It returns the newest finished tag, and whether a gap lies below it.
func (a *acker) flush(overdue uint64) (newest uint64, gap bool) {
	a.sending.Lock()
	defer a.sending.Unlock()

	a.mu.Lock()
	prefix, singles := a.window.take(overdue)
	newest, a.finished = a.window.newest, 0
	gap = a.window.gapBelow(newest)
	a.mu.Unlock()

	// An error here means that the channel is gone, which the subscription sees for itself.
	a.sock.batch(func() {
		if prefix != 0 {
			_ = a.ch.Ack(prefix, true)
		}
		for _, tag := range singles {
			_ = a.ch.Ack(tag, false)
		}
	})
	return newest, gap
}

func (a *acker) countAfter(tag uint64) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.window.countAfter(tag)
}
