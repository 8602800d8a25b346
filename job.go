package onceward

import (
	"fmt"

	"github.com/onceward/onceward/internal/engine"
)

// Job is one run of a job, as its handler sees it.
//
// Its methods change nothing at once. They add to what commits, all together and only once, if the
// handler returns nil. A mistake in a call fails the attempt, whatever the handler returns.
type Job[T any] struct {
	// ID is the same on every run of the job, in any process. Send it with an external call as the
	// key on which the receiver deduplicates.
	ID                ID
	Tenant, Type, Key string
	// Attempt counts from 1. A run that is lost to a crash or an outage does not raise it.
	Attempt int
	Payload T
	// Body is the payload as it was sent. It must not be changed.
	Body []byte
	// Message is set if the job came from a queue. It must not be changed.
	Message *Message

	run *engine.Run
}

// Queue adds one SQL statement to the job's commit. Its parameters are $1, $2 and so on, and it runs
// with the values that args have now.
func (j *Job[T]) Queue(sql string, args ...any) { j.run.Queue(engine.AnyRows, sql, args) }

// QueueOne is Queue for a statement that must change exactly one row.
func (j *Job[T]) QueueOne(sql string, args ...any) { j.QueueExactly(1, sql, args...) }

// QueueExactly is Queue for a statement that must change, or return, exactly this many rows. Any
// other count fails the attempt and undoes all of it.
func (j *Job[T]) QueueExactly(rows int, sql string, args ...any) {
	if rows < 0 {
		_ = j.run.Fail(fmt.Errorf("a statement cannot affect %d rows", rows))
	}
	j.run.Queue(int64(rows), sql, args)
}

// Publish adds an event to the job's commit. A []byte body is sent as it is, and any other as JSON.
func (j *Job[T]) Publish(exchange, routingKey string, body any) {
	encoded, err := encode(body)
	if err != nil {
		_ = j.run.Fail(fmt.Errorf("cannot publish the event: %w", err))
	}
	j.PublishEvent(Event{Exchange: exchange, RoutingKey: routingKey, Body: encoded})
}

// PublishEvent is Publish with control over the whole message.
func (j *Job[T]) PublishEvent(event Event) { j.run.Publish(event) }

// SetResult stores a value with the completed job, as JSON.
func (j *Job[T]) SetResult(value any) {
	result, err := marshal(value)
	if err != nil {
		_ = j.run.Fail(fmt.Errorf("cannot store the result: %w", err))
	}
	j.run.SetResult(result)
}

// Parent is a *Job of any payload type.
type Parent interface{ running() *engine.Run }

func (j *Job[T]) running() *engine.Run { return j.run }
