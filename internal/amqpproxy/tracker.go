package amqpproxy

import (
	"container/list"
	"sync"
)

// A tracker turns the frames of one connection into events.
type tracker struct {
	mu       sync.Mutex
	channels map[uint16]*channel
}

// A source is a queue and the way in which it is read.
type source struct {
	queue   string
	autoAck bool
}

type channel struct {
	closed    bool
	requested []source          // basic.consume that awaits its answer, which may name the consumer
	consumers map[string]source // cancelled ones too, since deliveries may be on their way
	polled    source
	arriving  *arrival  // a delivery whose content header is yet to come
	unsettled list.List // of *arrival, oldest first
	byTag     map[uint64]*list.Element
}

type arrival struct {
	tag uint64
	Delivery
}

func newTracker() *tracker { return &tracker{channels: map[uint16]*channel{}} }

func (t *tracker) channel(id uint16) *channel {
	if t.channels[id] == nil {
		t.channels[id] = &channel{consumers: map[string]source{}, byTag: map[uint64]*list.Element{}}
	}
	return t.channels[id]
}

func (t *tracker) fromClient(f frame) []Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.channel(f.channel())
	switch m, args := f.method(); m {
	case channelOpen:
		delete(t.channels, f.channel())
		return c.close()
	case channelClose:
		return c.close()
	case queueDeclare:
		if queue, passive := args.queue(), args.bits()[0]; passive {
			return []Event{{Kind: Needed, Queue: queue}}
		}
	case queueBind:
		return []Event{{Kind: Needed, Queue: args.queue()}}
	case basicConsume:
		queue, tag, bits := args.queue(), args.text(), args.bits()
		from, needed := source{queue: queue, autoAck: bits[1]}, []Event{{Kind: Needed, Queue: queue}}
		if noWait := bits[3]; noWait {
			return append(needed, c.subscribe(tag, from)...)
		}
		c.requested = append(c.requested, from)
		return needed
	case basicGet:
		c.polled = source{queue: args.queue(), autoAck: args.bits()[0]}
		return []Event{{Kind: Needed, Queue: c.polled.queue}, {Kind: Polled, Queue: c.polled.queue}}
	case basicAck:
		return c.settle(Acknowledged, args.number(8), args.bits()[0])
	case basicReject:
		tag, bits := args.number(8), args.bits()
		return c.settle(refusal(bits[0]), tag, false)
	case basicNack:
		tag, bits := args.number(8), args.bits()
		return c.settle(refusal(bits[1]), tag, bits[0])
	case basicRecover, basicRecoverAsync:
		return c.settle(Requeued, 0, true)
	}
	return nil
}

func refusal(requeue bool) Kind {
	if requeue {
		return Requeued
	}
	return Rejected
}

func (t *tracker) fromBroker(f frame) []Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.channel(f.channel())
	if f[0] == headerFrame {
		return c.deliver(f.messageID())
	}
	switch m, args := f.method(); m {
	case channelClose:
		return c.close()
	case basicConsumeOK:
		if len(c.requested) > 0 {
			from := c.requested[0]
			c.requested = c.requested[1:]
			return c.subscribe(args.text(), from)
		}
	case basicDeliver:
		c.expect(c.consumers[args.text()], args)
	case basicGetOK:
		c.expect(c.polled, args)
	}
	return nil
}

// close ends one channel ahead of the broker, which is about to.
func (t *tracker) close(id uint16) []Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.channel(id).close()
}

func (t *tracker) closeAll() (events []Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.channels {
		events = append(events, c.close()...)
	}
	return events
}

func (c *channel) subscribe(tag string, from source) []Event {
	c.consumers[tag] = from
	return []Event{{Kind: Subscribed, Queue: from.queue}}
}

func (c *channel) close() []Event {
	c.closed = true
	return c.settle(Abandoned, 0, true)
}

func (c *channel) expect(from source, args *fields) {
	c.arriving = &arrival{args.number(8), Delivery{Queue: from.queue, AutoAck: from.autoAck, Redelivered: args.bits()[0]}}
}

func (c *channel) deliver(messageID string) []Event {
	a := c.arriving
	if a == nil { // the content of a returned publication
		return nil
	}
	c.arriving, a.MessageID = nil, messageID
	events := []Event{{Kind: Delivered, Deliveries: []Delivery{a.Delivery}}}
	if !a.AutoAck {
		c.byTag[a.tag] = c.unsettled.PushBack(a)
	}
	if c.closed {
		events = append(events, c.settle(Abandoned, 0, true)...)
	}
	return events
}

// settle removes one delivery, or with multiple all up to tag, where zero means all. A tag that is
// not open settles none: the broker closes the channel instead.
func (c *channel) settle(kind Kind, tag uint64, multiple bool) []Event {
	last := c.byTag[tag]
	if multiple && tag == 0 {
		last = c.unsettled.Back()
	}
	if last == nil {
		return nil
	}
	var settled []Delivery
	for multiple && c.unsettled.Front() != last {
		settled = append(settled, c.remove(c.unsettled.Front()))
	}
	return []Event{{Kind: kind, Deliveries: append(settled, c.remove(last))}}
}

func (c *channel) remove(e *list.Element) Delivery {
	a := c.unsettled.Remove(e).(*arrival)
	delete(c.byTag, a.tag)
	return a.Delivery
}
