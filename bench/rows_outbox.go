package main

import (
	"context"
	"encoding/json"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func outboxRows() []row {
	return []row{{
		name: "outbox/publish", title: "Outbox to confirmed publish", measure: measureOutbox, figures: faster(3, 10),
		contenders: []contender{
			library(oncewardOutbox, 25_000),
			watermillForwarders("Watermill forwarder", 1000, batch(25, 6400)),
			watermillForwarders("Watermill, many forwarders", 8000, connections, batch(25, 6400)),
		},
	}}
}

// measureOutbox watches the queue grow. A quorum queue counts a message when it confirms it.
func measureOutbox(ctx context.Context, t *trial) (sample, error) {
	if err := t.openQueue(); err != nil {
		return nil, err
	}
	if err := t.start(ctx); err != nil {
		return nil, err
	}
	var growth curve
	_, err := t.awaitQueue(ctx, func(q amqp.Queue) bool {
		if q.Messages == 0 {
			growth = nil
		}
		growth = append(growth, point{seconds(time.Now()), float64(q.Messages)})
		return q.Messages >= t.Count
	})
	if err != nil {
		return nil, err
	}
	if t.contender.ours {
		if err := t.awaitCount(ctx, `SELECT (NOT EXISTS (SELECT FROM onceward.outbox))::int`, 1); err != nil {
			return nil, err
		}
	}
	if err := t.stop(ctx); err != nil {
		return nil, err
	}
	return growth.sample(t.Count), t.checkPublished(ctx)
}

// checkPublished demands each event exactly once, as it should be when nothing has failed.
func (t *trial) checkPublished(ctx context.Context) error {
	var events []effect
	err := drain(ctx, t.channel, t.Queue, 4096, t.Count, func(d amqp.Delivery) {
		var c credit
		_ = json.Unmarshal(d.Body, &c) // a damaged body matches no credit
		events = append(events, effect{key: d.MessageId, account: c.Account, amount: c.Amount})
	})
	if err != nil {
		return err
	}
	if err := checkEffects(t.credits, events); err != nil {
		return err
	}
	return t.checkQueueEmpty(ctx)
}
