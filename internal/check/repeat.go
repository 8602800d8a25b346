package check

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/evidence"
)

// checker is this program's lane in a timeline.
const checker = "check"

// newKeys makes keys that the run is judged by.
func (s *session) newKeys(r *run, n int) []*key {
	for range n {
		r.keys = append(r.keys, s.book.newKey(r))
	}
	return r.keys[len(r.keys)-n:]
}

func (s *session) send(ctx context.Context, body []byte, keys ...*key) error {
	var messages []amqp.Publishing
	for _, k := range keys {
		s.book.edit(func() { k.history.published++ })
		k.run.Event(evidence.Event{Actor: checker, Kind: evidence.Publish, Key: k.id})
		messages = append(messages, s.Message.publishing(k.id, body))
	}
	return s.queue.publish(ctx, messages)
}

// errNoEffect ends the check, since a loss with no fault would show in every later trial too.
var errNoEffect = errors.New("a message had no effect, though nothing was done to the consumer")

// applied publishes a new key, and waits for its effect.
func (s *session) applied(ctx context.Context, r *run, witnessBody []byte) (*key, error) {
	k := s.newKeys(r, 1)[0]
	if err := s.send(ctx, s.Message.Body, k); err != nil {
		return nil, err
	}
	return k, s.requireEffect(ctx, witnessBody, k)
}

func (s *session) requireEffect(ctx context.Context, witnessBody []byte, k *key) error {
	if err := s.resolve(ctx, witnessBody, k); err != nil || k.effects > 0 {
		return err
	}
	return fmt.Errorf("%w (%s)", errNoEffect, s.book.history(k))
}

// linger gives a consumer that acknowledges early the time to finish before the next fault. No
// verdict rests on it: every key is counted again at the end.
func (s *session) linger(ctx context.Context) error {
	if err := s.drain(ctx, s.Timeout); err != nil {
		return err
	}
	return pause(ctx, s.grace())
}

func (s *session) grace() time.Duration { return min(100*time.Millisecond+2*s.pace, s.Settle) }

// firstEffect is the least wait for a consumer that has yet to warm up.
const firstEffect = 10 * time.Second

func (s *session) deliverCleanly(ctx context.Context, r *run) error {
	if err := s.launch(ctx); err != nil {
		return err
	}
	k, began := s.book.newKey(r), time.Now()
	if err := s.send(ctx, s.Message.Body, k); err != nil {
		return err
	}
	if err := s.drain(ctx, s.Timeout); err != nil {
		return err
	}
	if s.book.history(k).rejected > 0 {
		return s.instances[0].explain(errors.New("the consumer rejected the sample message"))
	}
	if _, err := s.awaitEffects(ctx, max(s.Settle, firstEffect), k); err != nil {
		return err
	}
	s.pace = time.Since(began)
	if err := s.linger(ctx); err != nil {
		return err
	}
	if err := s.recount(ctx, k); err != nil {
		return err
	}
	if k.effects != 1 {
		return s.instances[0].explain(fmt.Errorf("one clean delivery gave a count of %d, not 1. The count must find one effect by the key %s, "+
			"which is the message_id and replaces %s in the message; and the consumer must not take the sample for one that it has seen before", k.effects, k.id, Placeholder))
	}
	if n, err := s.count(ctx, s.book.newKey(r).id); err != nil {
		return err
	} else if n != 0 {
		return fmt.Errorf("the count is %d for a key that was never published: it must count the effects of one key", n)
	}
	r.keys = []*key{k}
	return nil
}

func (s *session) repeatBody(ctx context.Context, r *run) error {
	began := time.Now()
	_, err := s.applied(ctx, r, s.Message.other())
	s.pace = min(s.pace, time.Since(began))
	return err
}

func (s *session) publishTwice(ctx context.Context, r *run) error {
	k, err := s.applied(ctx, r, s.Message.Body)
	if err != nil {
		return err
	}
	return s.repeat(ctx, k)
}

func (s *session) repeatAfterRestart(ctx context.Context, r *run) error {
	k, err := s.applied(ctx, r, s.Message.Body)
	if err != nil {
		return err
	}
	if err := s.linger(ctx); err != nil {
		return err
	}
	if err := s.restart(ctx, s.instances[0]); err != nil {
		return err
	}
	return s.repeat(ctx, k)
}

func (s *session) repeat(ctx context.Context, k *key) error {
	if err := s.send(ctx, s.Message.Body, k); err != nil {
		return err
	}
	return s.linger(ctx)
}

// changePayload comes last and cannot fail, because a consumer may fairly refuse the message for ever.
func (s *session) changePayload(ctx context.Context, r *run) error {
	k := s.book.newKey(r)
	for _, body := range [][]byte{s.Message.Body, s.Message.other()} {
		err := s.send(ctx, body, k)
		if err == nil {
			err = s.drain(ctx, min(s.Timeout, 5*time.Second+s.grace()))
		}
		if err == nil {
			_, err = s.awaitEffects(ctx, s.Settle, k)
		}
		if err != nil {
			r.Note("The consumer did not come to rest: " + s.redact(err.Error()))
			break
		}
	}
	if pause(ctx, s.grace()) == nil && s.recount(ctx, k) == nil {
		s.conflict = fmt.Sprintf("Not judged: one key with two payloads gave a count of %d (%s).", k.effects, s.book.history(k))
		r.Note(s.conflict)
	}
	return nil
}
