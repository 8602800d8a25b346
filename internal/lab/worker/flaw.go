package worker

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/internal/engine"
)

// A Flaw is a common mistake, put between the broker and the engine so that nothing else differs
// from a sound worker.
type Flaw string

// The flaws.
const (
	// AckFirst acknowledges a message as it arrives.
	AckFirst Flaw = "ack-first"
	// MemorySet remembers keys in the process, and keeps them from the database.
	MemorySet Flaw = "memory-set"
	// FreshIdentity gives each delivery a key of its own.
	FreshIdentity Flaw = "fresh-identity"
	// Compensate undoes the effect if the channel has closed by the time of the acknowledgement.
	Compensate Flaw = "compensate"
)

// tap reports when the worker has subscribed. With no Flaw it leaves deliveries alone.
type tap struct {
	engine.Broker
	*worker
	subscribed atomic.Int64
	// closures counts the times that the consumed queue's channel has closed.
	closures atomic.Int64
	seen     sync.Map
}

func (t *tap) Consume(ctx context.Context, sub engine.Subscription) {
	const subscriptions = 2 // the queue and the notifications
	live, deliver := sub.Live, sub.Deliver
	first := sync.OnceFunc(func() {
		if t.subscribed.Add(1) == subscriptions {
			t.report(Report{Point: Ready})
		}
	})
	sub.Live = func(up bool) {
		if live(up); up {
			first()
		} else if sub.Queue == t.Queue {
			t.closures.Add(1)
		}
	}
	if t.Flaw != "" && sub.Queue == t.Queue {
		sub.Deliver = func(d engine.Delivery) { t.spoil(d, deliver) }
	}
	t.Broker.Consume(ctx, sub)
}

func (t *tap) spoil(d engine.Delivery, deliver func(engine.Delivery)) {
	key, broker := d.Message.MessageID, d.Settler
	confess := func(text string) { t.report(Report{Point: Flawed, Key: key, Text: text}) }
	switch t.Flaw {
	case AckFirst:
		broker.Ack()
		confess("acknowledged on arrival")
		d.Settler = settler{ack: func() {}, abandon: func() {}}
	case MemorySet:
		if _, seen := t.seen.LoadOrStore(key, true); seen {
			broker.Ack()
			confess("dropped: it is in this process's set")
			return
		}
		fallthrough
	case FreshIdentity:
		d.Message.MessageID = rand.Text()[:6]
	case Compensate:
		before := t.closures.Load()
		d.Settler = settler{abandon: broker.Abandon, ack: func() {
			if broker.Ack(); t.closures.Load() != before {
				confess(t.undo(key))
			}
		}}
	}
	deliver(d)
}

func (t *tap) undo(key string) string {
	if _, err := t.db.SQL.Exec("DELETE FROM "+t.Database.Table("effects")+" WHERE op = $1", key); err != nil {
		return fmt.Sprint("could not undo the effect: ", err)
	}
	return "the acknowledgement failed, so the effect is undone"
}

type settler struct{ ack, abandon func() }

func (s settler) Ack()     { s.ack() }
func (s settler) Abandon() { s.abandon() }
