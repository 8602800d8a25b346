package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
)

// watermillConsumer is Watermill's router around the hand-written consumer's handler.
func watermillConsumer(guess float64) contender {
	return contender{name: "Watermill", program: watermillConsume, books: inboxBooks, guess: guess,
		axes: []axis{connections, prefetch(1, 64)}}
}

// watermillForwarders runs as many forwarders as it has workers, each on an outbox table of its
// own. One forwarder waits for each confirm before it sends the next message.
func watermillForwarders(name string, guess float64, axes ...axis) contender {
	return contender{name: name, program: watermillForward, guess: guess, axes: axes}
}

// byMessageID carries a message's id in message_id, where the other contenders have it.
type byMessageID struct{}

func (byMessageID) Marshal(m *message.Message) (amqp.Publishing, error) {
	return amqp.Publishing{MessageId: m.UUID, Body: m.Payload, DeliveryMode: amqp.Persistent}, nil
}

func (byMessageID) Unmarshal(d amqp.Delivery) (*message.Message, error) {
	return message.NewMessage(d.MessageId, d.Body), nil
}

func watermillConfig(c *child) (wamqp.Config, watermill.LoggerAdapter) {
	config := wamqp.NewDurableQueueConfig(c.Broker)
	config.Marshaler = byMessageID{}
	config.Queue.Arguments = quorum
	config.Consume.Qos.PrefetchCount = c.Prefetch
	return config, watermill.NewSlogLogger(slog.Default())
}

func watermillConsume(ctx context.Context, c *child) error {
	handle, err := openInbox(ctx, c)
	if err != nil {
		return err
	}
	config, logger := watermillConfig(c)
	subscriber, err := wamqp.NewSubscriber(config, logger)
	if err != nil {
		return err
	}
	router, err := message.NewRouter(message.RouterConfig{}, logger)
	if err != nil {
		return err
	}
	// A subscription has one message in flight, so concurrency comes from having many.
	for i := range c.Workers {
		router.AddConsumerHandler(fmt.Sprint("credit-", i), c.Queue, subscriber, func(m *message.Message) error {
			<-router.Running() // subscribing is start-up, and stays out of the measurement
			return handle(m.UUID, m.Payload)
		})
	}
	c.ready()
	return router.Run(ctx)
}

func watermillForward(ctx context.Context, c *child) error {
	pool, err := c.openPool(ctx)
	if err != nil {
		return err
	}
	config, logger := watermillConfig(c)
	config.Publish.ConfirmDelivery, config.Publish.Mandatory, config.Publish.ChannelPoolSize = true, true, c.Workers
	publisher, err := wamqp.NewPublisher(config, logger)
	if err != nil {
		return err
	}
	defer publisher.Close()

	failed := make(chan error, c.Workers)
	var forwarders []*forwarder.Forwarder
	for share := range slices.Chunk(c.backlog(), (c.Count+c.Workers-1)/c.Workers) {
		f, err := newForwarder(c, wsql.BeginnerFromPgx(pool), publisher, logger, fmt.Sprint("outbox", len(forwarders)), share)
		if err != nil {
			return err
		}
		forwarders = append(forwarders, f)
	}
	c.ready()
	for _, f := range forwarders {
		go func() { failed <- f.Run(ctx) }()
	}
	for range forwarders {
		if err := <-failed; err != nil {
			return err
		}
	}
	return nil
}

// newForwarder makes a forwarder whose outbox holds the backlog.
func newForwarder(c *child, db wsql.Beginner, out message.Publisher, logger watermill.LoggerAdapter, topic string, backlog []credit) (*forwarder.Forwarder, error) {
	schema := wsql.DefaultPostgreSQLSchema{SubscribeBatchSize: c.Batch}
	subscriber, err := wsql.NewSubscriber(db, wsql.SubscriberConfig{
		SchemaAdapter: schema, OffsetsAdapter: wsql.DefaultPostgreSQLOffsetsAdapter{}, PollInterval: 100 * time.Millisecond,
	}, logger)
	if err != nil {
		return nil, err
	}
	if err := subscriber.SubscribeInitialize(topic); err != nil {
		return nil, err
	}
	table, err := wsql.NewPublisher(db, wsql.PublisherConfig{SchemaAdapter: schema}, logger)
	if err != nil {
		return nil, err
	}
	outbox := forwarder.NewPublisher(table, forwarder.PublisherConfig{ForwarderTopic: topic})
	for credits := range slices.Chunk(backlog, loadBatch) {
		messages := make([]*message.Message, len(credits))
		for i, item := range credits {
			messages[i] = message.NewMessage(item.Key, item.body())
		}
		if err := outbox.Publish(c.Queue, messages...); err != nil {
			return nil, err
		}
	}
	return forwarder.NewForwarder(subscriber, out, logger, forwarder.Config{ForwarderTopic: topic})
}
