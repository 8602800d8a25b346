package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/evidence"
)

var errDeadline = errors.New("the deadline passed")

// poll asks done, less and less often, until it says yes. Its last look comes after the deadline, so
// a pause of this process alone fails nothing.
func poll(ctx context.Context, limit time.Duration, done func() (bool, error)) error {
	for began := time.Now(); ; {
		waited := time.Since(began)
		if ok, err := done(); ok || err != nil {
			return err
		}
		if waited > limit {
			return errDeadline
		}
		if err := pause(ctx, min(max(waited/8, time.Millisecond), 250*time.Millisecond)); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// await is poll, cut short by a failure on another goroutine.
func (s *session) await(ctx context.Context, limit time.Duration, done func() (bool, error)) error {
	return poll(ctx, limit, func() (bool, error) {
		if err := s.book.failed(); err != nil {
			return false, err
		}
		return done()
	})
}

// awaitRunning is await with the consumer kept running.
func (s *session) awaitRunning(ctx context.Context, limit time.Duration, done func() (bool, error)) error {
	return s.await(ctx, limit, func() (bool, error) {
		if err := s.supervise(ctx); err != nil {
			return false, err
		}
		return done()
	})
}

// drain waits until the consumer has answered for every message and the queue is empty.
func (s *session) drain(ctx context.Context, limit time.Duration) error {
	err := s.awaitRunning(ctx, limit, func() (bool, error) {
		if s.book.unfinished() != nil {
			return false, nil
		}
		state, err := s.queue.inspect(ctx)
		return state.Messages == 0 && s.book.unfinished() == nil, err
	})
	if errors.Is(err, errDeadline) {
		return s.unanswered(limit)
	}
	return err
}

func (s *session) unanswered(limit time.Duration) error {
	if k := s.book.unfinished(); k != nil {
		return fmt.Errorf("in %s the consumer did not finish with message %s (%s): it must acknowledge each message, a duplicate too; if it is slow, raise --timeout",
			limit, k.id, s.book.history(k))
	}
	return fmt.Errorf("in %s the consumer did not empty the queue", limit)
}

// countRetries rides out a lock or a table that is just being made, yet reports a mistyped query soon.
const countRetries = 3 * time.Second

func (s *session) count(ctx context.Context, id string) (n int, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	_ = poll(ctx, countRetries, func() (bool, error) {
		n, err = s.counter.count(ctx, id)
		return err == nil, nil
	})
	if err == nil && n < 0 {
		err = fmt.Errorf("the count is %d", n)
	}
	if err != nil {
		return 0, fmt.Errorf("count the effects: %w", err)
	}
	return n, nil
}

func (s *session) recount(ctx context.Context, keys ...*key) error {
	for _, k := range keys {
		n, err := s.count(ctx, k.id)
		if err != nil {
			return err
		}
		if n != k.effects {
			k.effects = n
			k.run.Event(evidence.Event{Actor: checker, Kind: evidence.Observe, Key: k.id, Detail: fmt.Sprint("effects: ", n)})
		}
	}
	return nil
}

func missing(keys []*key) []*key {
	return slices.DeleteFunc(slices.Clone(keys), func(k *key) bool { return k.effects > 0 || k.lost })
}

// awaitEffects reports whether every key had an effect, before limit passed with no new one.
func (s *session) awaitEffects(ctx context.Context, limit time.Duration, keys ...*key) (bool, error) {
	for left := missing(keys); len(left) > 0; left = missing(left) {
		err := s.awaitRunning(ctx, limit, func() (bool, error) {
			err := s.recount(ctx, left...)
			return len(missing(left)) < len(left), err
		})
		if errors.Is(err, errDeadline) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// resolve waits until each key has an effect, or is known to be lost or rejected.
//
// No signal says that an effect will never come, and time alone says nothing on a slow machine. So a
// key is lost only if the broker is done with it, no effect has appeared for the settling time, and
// none does while a witness has its own. A consumer that works off a backlog is thus waited for.
func (s *session) resolve(ctx context.Context, witnessBody []byte, keys ...*key) error {
	if err := s.drain(ctx, s.Timeout); err != nil {
		return err
	}
	announce := time.AfterFunc(2*time.Second, func() {
		s.progress.Say(fmt.Sprintf("effects are missing: waiting until none has appeared for %s", s.Settle))
	})
	defer announce.Stop()
	for progressed := true; progressed; {
		if all, err := s.awaitEffects(ctx, s.Settle, keys...); all || err != nil {
			return err
		}
		before := len(missing(keys))
		if err := s.lastCall(ctx, witnessBody, keys); err != nil {
			return err
		}
		progressed = len(missing(keys)) < before
	}
	for _, k := range missing(keys) {
		// A rejected message may be safe in a dead-letter queue.
		if k.lost = s.book.history(k).rejected == 0; k.lost {
			k.run.Event(evidence.Event{Actor: checker, Kind: evidence.Observe, Key: k.id,
				Detail: fmt.Sprintf("no effect after %s, with the queue empty and a later message applied", s.Settle)})
		}
	}
	return nil
}

// lastCall gives keys time in proportion to what a witness takes, and counts them once more.
func (s *session) lastCall(ctx context.Context, witnessBody []byte, keys []*key) error {
	took, err := s.witness(ctx, witnessBody)
	if err == nil {
		_, err = s.awaitEffects(ctx, time.Second+5*took, keys...)
	}
	if err == nil {
		err = s.drain(ctx, s.Timeout)
	}
	if err != nil {
		return err
	}
	return s.recount(ctx, missing(keys)...)
}

// witness shows that the consumer works, and how long it now takes over a message.
func (s *session) witness(ctx context.Context, body []byte) (time.Duration, error) {
	began, k := time.Now(), s.book.newKey(s.book.current())
	if err := s.send(ctx, body, k); err != nil {
		return 0, err
	}
	applied, err := s.awaitEffects(ctx, s.Timeout, k)
	if err == nil && !applied {
		err = fmt.Errorf("a later message had no effect in %s either, so the consumer may be stuck, or unable to apply the sample again. "+
			"If its key is in the body, write %s there", s.Timeout, Placeholder)
	}
	return time.Since(began), err
}
