package conformance_test

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward"
)

// credit is the payload of most jobs here.
type credit struct {
	Amount int `json:"amount"`
}

type (
	job     = onceward.Job[credit]
	item    = onceward.Item[credit]
	handler = func(context.Context, *job) error
)

const insertEffect = "INSERT INTO effects (key, amount) VALUES ($1, $2)"

var errDeclined = errors.New("the card was declined")

// apply is the plain handler: it queues one effect, under the job's key.
func apply(_ context.Context, j *job) error {
	j.Queue(insertEffect, j.Key, j.Payload.Amount)
	return nil
}

// then is a handler that queues its effect and goes on with h.
func then(h handler) handler {
	return func(ctx context.Context, j *job) error { return errors.Join(apply(ctx, j), h(ctx, j)) }
}

// jobType is a job type of one process.
type jobType struct {
	*onceward.Type[credit]
	w    *world
	runs *tally
}

// handle adds a job type that counts its runs and, unless options say otherwise, retries at once.
func (p *process) handle(name string, h handler, options ...onceward.Option) jobType {
	runs := &tally{}
	options = append([]onceward.Option{onceward.Backoff(time.Millisecond)}, options...)
	return jobType{onceward.Handle(p.App, name, func(ctx context.Context, j *job) error {
		runs.add(j.Key)
		return h(ctx, j)
	}, options...), p.w, runs}
}

// submit stores a new job that credits 1.
func (t jobType) submit(key string) onceward.ID {
	t.w.Helper()
	return t.submitAll(key)[0]
}

func (t jobType) submitAll(keys ...string) (ids []onceward.ID) {
	t.w.Helper()
	receipts, err := t.SubmitAll(t.w.ctx, items(keys...)...)
	t.w.must(err)
	for i, r := range receipts {
		if ids = append(ids, r.ID); !r.New {
			t.w.Errorf("the job %q was there already", keys[i])
		}
	}
	return ids
}

func items(keys ...string) (all []item) {
	for _, key := range keys {
		all = append(all, item{Key: key, Payload: credit{1}})
	}
	return all
}
