package check

import (
	"cmp"
	"fmt"
	"sync"
	"time"
	"uuid"

	"github.com/onceward/onceward/internal/amqpproxy"
	"github.com/onceward/onceward/internal/evidence"
)

// A run is one trial, done once. Its record stays open to the end of the check, so that a late
// effect or a late duplicate is charged to the run that caused it.
type run struct {
	*evidence.Recorder
	trial   *trial
	subject evidence.Subject
	// number counts from zero among the trial's runs.
	number int
	keys   []*key
	exits  int
	took   time.Duration
	err    error
}

// A key is one unit of work, which must have one effect.
type key struct {
	id  string
	run *run
	// effects is the last count. lost is set once a count of zero is final.
	effects int
	lost    bool
	// history belongs to the book.
	history history
}

// A history is what the proxy saw of a key.
type history struct {
	published, delivered   int
	acknowledged, rejected int
	requeued, abandoned    int
	automatic, redelivered int
}

func (h history) held() int {
	return h.delivered - h.automatic - h.acknowledged - h.rejected - h.requeued - h.abandoned
}

func (h history) String() string {
	return fmt.Sprintf("published %d, delivered %d, acknowledged %d, rejected %d, requeued %d",
		h.published, h.delivered, h.acknowledged+h.automatic, h.rejected, h.requeued)
}

// A trap sees events about the checker's messages before they take their course.
type trap func(*instance, amqpproxy.Event) amqpproxy.Action

// A book holds all that the trials share with the proxies' goroutines.
type book struct {
	mu      sync.Mutex
	keys    map[string]*key
	run     *run
	trap    trap
	commit  func()
	autoAck bool
	// settled is when a message was last acknowledged.
	settled time.Time
	failure error
}

func (b *book) locked[T any](read func() T) T {
	b.mu.Lock()
	defer b.mu.Unlock()
	return read()
}

func (b *book) edit(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
}

func (b *book) current() *run          { return b.locked(func() *run { return b.run }) }
func (b *book) find(id string) *key    { return b.locked(func() *key { return b.keys[id] }) }
func (b *book) history(k *key) history { return b.locked(func() history { return k.history }) }
func (b *book) usesAutoAck() bool      { return b.locked(func() bool { return b.autoAck }) }
func (b *book) failed() error          { return b.locked(func() error { return b.failure }) }
func (b *book) setTrap(t trap)         { b.edit(func() { b.trap = t }) }
func (b *book) onCommit(call func())   { b.edit(func() { b.commit = call }) }

// fail makes every wait end with err.
func (b *book) fail(err error) { b.edit(func() { b.failure = cmp.Or(b.failure, err) }) }

// newKey makes a UUID, the form of key that consumers are likeliest to accept.
func (b *book) newKey(r *run) *key {
	k := &key{id: uuid.New().String(), run: r}
	b.edit(func() { b.keys[k.id] = k })
	return k
}

// unfinished returns a key that the consumer has yet to answer for, if there is one.
func (b *book) unfinished() *key {
	return b.locked(func() *key {
		for _, k := range b.keys {
			h := k.history
			// With automatic acknowledgement a message can vanish on its way to a killed consumer.
			vanished := b.autoAck && k.run.trial.kills
			if h.held() != 0 || !vanished && h.automatic+h.acknowledged+h.rejected < h.published {
				return k
			}
		}
		return nil
	})
}

// maxShown bounds the deliveries of one key in a timeline, against a consumer that requeues in a loop.
const maxShown = 25

// enter adds to a key's history and to its run's timeline.
func (b *book) enter(k *key, actor string, kind amqpproxy.Kind, d amqpproxy.Delivery, at time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h, e := &k.history, evidence.Event{At: at, Actor: actor, Key: k.id}
	switch kind {
	case amqpproxy.Delivered:
		h.delivered++
		e.Kind, e.Redelivered = evidence.Deliver, &d.Redelivered
		if d.Redelivered {
			h.redelivered++
			e.Kind = evidence.Redeliver
		}
		if d.AutoAck {
			h.automatic++
			b.autoAck, e.Detail = true, "acknowledged automatically"
		}
	case amqpproxy.Acknowledged:
		h.acknowledged++
		b.settled, e.Kind = at, evidence.Acknowledge
	case amqpproxy.Rejected:
		h.rejected++
		e.Kind = "reject"
	case amqpproxy.Requeued:
		h.requeued++
		e.Kind = "requeue"
	case amqpproxy.Abandoned:
		h.abandoned++
		return
	}
	if h.delivered <= maxShown {
		k.run.Event(e)
	}
}
