package main

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// queueRows drain a quorum queue into a database.
func queueRows() []row {
	balances := func(accounts int) row {
		return row{
			name:  fmt.Sprint("queue/balance-", accounts),
			title: fmt.Sprintf("Insert and balance update over %s accounts, two processes", number(float64(accounts))),
			work:  work{Accounts: accounts, Processes: 2}, measure: measureQueue, figures: faster(4, 8),
			contenders: []contender{library(oncewardConsume, 25_000), handWritten(5000), watermillConsumer(5000)},
		}
	}
	oneWriter := handWritten(3000).tuning(workers(1, 16), prefetch(4, 256))
	return []row{
		{
			name: "queue/ceiling", title: "The broker's bare drain rate", measure: measureDrain, figures: faster(0, 0),
			contenders: []contender{{name: "no database", program: bareDrain, guess: 70_000, axes: []axis{prefetch(256, 16_384)}}},
		},
		{
			name: "queue/insert", title: "Quorum queue into PostgreSQL, one insert",
			measure: measureQueue, figures: faster(5, 10),
			contenders: []contender{
				library(oncewardConsume, 35_000), serve(35_000), handWritten(7000), watermillConsumer(7000),
				handWritten(7000).pinned("hand-written, 16 connections", settings{Workers: 16, Pool: 16, Prefetch: 16}),
			},
		},
		balances(10),
		balances(10_000),
		{
			name: "queue/sqlite", title: "Quorum queue into SQLite",
			work: work{SQLite: true}, measure: measureQueue, figures: faster(4, 8),
			contenders: []contender{library(oncewardConsume, 20_000), oneWriter},
		},
		{
			name: "live/postgres", title: "Live transaction, PostgreSQL",
			work: work{Live: true}, measure: measureQueue, figures: faster(1.2, 2), seconds: 3,
			contenders: []contender{
				library(oncewardConsume, 8000), handWritten(7000),
				library(oncewardConsume, 8000).pinned("Onceward, 16 connections", settings{Pool: 16}),
			},
		},
		{
			name: "live/sqlite", title: "Live transaction, SQLite",
			work: work{Live: true, SQLite: true}, measure: measureQueue, figures: faster(1, 2),
			contenders: []contender{library(oncewardConsume, 3000), oneWriter},
		},
	}
}

// startOnBacklog fills the queue, starts the contender, and returns the number of messages.
func (t *trial) startOnBacklog(ctx context.Context) (int, error) {
	messages, err := t.fillQueue(ctx)
	if err != nil {
		return 0, err
	}
	return messages, t.start(ctx)
}

// measureQueue gives messages a second, duplicates and refused ones included.
func measureQueue(ctx context.Context, t *trial) (sample, error) {
	messages, err := t.startOnBacklog(ctx)
	if err != nil {
		return nil, err
	}
	effects, err := t.finish(ctx)
	if err != nil {
		return nil, err
	}
	return rates(effects, messages), nil
}

func measureDrain(ctx context.Context, t *trial) (sample, error) {
	if _, err := t.startOnBacklog(ctx); err != nil {
		return nil, err
	}
	got, err := t.processes[0].receive()
	if err != nil {
		return nil, err
	}
	t.NoEffect = true
	_, err = t.stopAndVerify(ctx)
	return got, err
}

func bareDrain(ctx context.Context, c *child) error {
	conn, err := amqp.Dial(c.Broker)
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	stamps := make([]float64, 0, c.Count)
	c.ready()
	err = drain(ctx, channel, c.Queue, c.Prefetch, c.Count, func(amqp.Delivery) { stamps = append(stamps, seconds(time.Now())) })
	if err != nil {
		return err
	}
	c.report(curveOf(stamps).sample(c.Count))
	<-ctx.Done()
	return nil
}
