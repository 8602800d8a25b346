package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/amqpproxy"
	"github.com/onceward/onceward/internal/evidence"
)

const noAcknowledgement = inapplicable("the consumer sends no acknowledgements")

// burst is how many messages keep the consumer busy. A signal takes longer to land than a quick
// consumer takes over one message; with a backlog it lands in the work on another.
func (s *session) burst() int { return min(max(int(2*time.Second/(s.pace+1)), 1), 8) }

// An ambush acts once, at the first event of a kind about one of a run's keys.
type ambush struct {
	sprung atomic.Bool
	struck atomic.Pointer[instance] // set when the act is over
}

func (s *session) ambush(r *run, kind amqpproxy.Kind, act func(*instance) amqpproxy.Action) (*ambush, trap) {
	a := &ambush{}
	return a, func(in *instance, e amqpproxy.Event) amqpproxy.Action {
		ours := slices.ContainsFunc(e.Deliveries, func(d amqpproxy.Delivery) bool { return s.book.find(d.MessageID).run == r })
		if e.Kind != kind || !ours || a.sprung.Swap(true) {
			return amqpproxy.Pass
		}
		defer a.struck.Store(in)
		return act(in)
	}
}

// awaitAmbush returns the instance that was struck.
func (s *session) awaitAmbush(ctx context.Context, a *ambush) (*instance, error) {
	err := s.await(ctx, s.Timeout, func() (bool, error) {
		if a.sprung.Load() {
			return a.struck.Load() != nil, nil
		}
		return false, s.supervise(ctx)
	})
	if errors.Is(err, errDeadline) {
		err = s.unanswered(s.Timeout)
	}
	return a.struck.Load(), err
}

// strike has n new keys arrive together, and waits for an ambush on them.
func (s *session) strike(ctx context.Context, r *run, n int, kind amqpproxy.Kind, act func(*instance) amqpproxy.Action) (*instance, error) {
	g := newGate()
	a, spring := s.ambush(r, kind, act)
	s.book.setTrap(func(in *instance, e amqpproxy.Event) amqpproxy.Action {
		g.hold(in, e)
		return spring(in, e)
	})
	err := s.send(ctx, s.Message.Body, s.newKeys(r, n)...)
	g.open()
	if err != nil {
		return nil, err
	}
	return s.awaitAmbush(ctx, a)
}

func (s *session) killing(when string, then amqpproxy.Action) func(*instance) amqpproxy.Action {
	return func(in *instance) amqpproxy.Action {
		s.kill(in, when)
		return then
	}
}

func (s *session) killingLater(delay time.Duration, after string) func(*instance) amqpproxy.Action {
	return func(in *instance) amqpproxy.Action {
		time.AfterFunc(delay, func() { s.kill(in, fmt.Sprint(delay.Round(time.Microsecond), " after ", after)) })
		return amqpproxy.Pass
	}
}

// recover replaces a killed instance and lets it work. Effects that are still missing are waited
// for at the end, all together.
func (s *session) recover(ctx context.Context, r *run, killed *instance) error {
	if slices.Contains(s.instances, killed) {
		if err := s.restart(ctx, killed); err != nil {
			return err
		}
	}
	return s.catchUp(ctx, r)
}

func (s *session) catchUp(ctx context.Context, r *run) error {
	if err := s.drain(ctx, s.Timeout); err != nil {
		return err
	}
	_, err := s.awaitEffects(ctx, s.grace(), r.keys...)
	return err
}

func (s *session) killAt(ctx context.Context, r *run, n int, kind amqpproxy.Kind, then amqpproxy.Action, when string) error {
	if kind == amqpproxy.Acknowledged && s.book.usesAutoAck() {
		return noAcknowledgement
	}
	in, err := s.strike(ctx, r, n, kind, s.killing(when, then))
	if err != nil {
		return err
	}
	return s.recover(ctx, r, in)
}

func (s *session) killOnDelivery(ctx context.Context, r *run) error {
	return s.killAt(ctx, r, 1, amqpproxy.Delivered, amqpproxy.Pass, "as the message arrives")
}

func (s *session) killDroppingAck(ctx context.Context, r *run) error {
	return s.killAt(ctx, r, 1, amqpproxy.Acknowledged, amqpproxy.Sever, "as the acknowledgement leaves")
}

// killPassingAck uses one message first, for the plainest timeline.
func (s *session) killPassingAck(ctx context.Context, r *run) error {
	n := s.burst()
	if r.number == 0 {
		n = 1
	}
	return s.killAt(ctx, r, n, amqpproxy.Acknowledged, amqpproxy.Pass, "as the acknowledgement leaves")
}

// killTwice reaches the code that only a redelivery runs. Its later runs wait a moment after the
// acknowledgement, for a consumer that stores a message first and applies it then.
func (s *session) killTwice(ctx context.Context, r *run) error {
	if s.book.usesAutoAck() {
		return noAcknowledgement
	}
	in, err := s.strike(ctx, r, s.burst(), amqpproxy.Delivered, s.killing("as the message arrives", amqpproxy.Pass))
	if err != nil {
		return err
	}
	second, spring := s.ambush(r, amqpproxy.Acknowledged, s.killingLater(s.pace*time.Duration(r.number)/2, "the acknowledgement"))
	s.book.setTrap(spring)
	if err := s.restart(ctx, in); err != nil {
		return err
	}
	if in, err = s.awaitAmbush(ctx, second); err == nil {
		_, err = in.process.Wait(ctx)
	}
	if err != nil {
		return err
	}
	return s.recover(ctx, r, in)
}

// resubscription is how long a consumer has to get over a closed channel before it is restarted.
const resubscription = 3 * time.Second

func (s *session) closeChannel(ctx context.Context, r *run) error {
	if s.book.usesAutoAck() {
		return noAcknowledgement
	}
	in, err := s.strike(ctx, r, 1, amqpproxy.Acknowledged, func(*instance) amqpproxy.Action { return amqpproxy.CloseChannel })
	if err != nil {
		return err
	}
	err = s.await(ctx, resubscription, func() (bool, error) {
		return s.book.history(r.keys[0]).redelivered > 0 || !in.process.Alive(), nil
	})
	if errors.Is(err, errDeadline) {
		r.Note(fmt.Sprintf("The consumer neither exited nor took the message again within %s of losing its channel, and was restarted.", resubscription))
		return s.recover(ctx, r, in)
	}
	if err != nil {
		return err
	}
	return s.catchUp(ctx, r)
}

// killAfterDelay spreads its runs over the time that a burst takes, which the first run measures by
// killing only when the work is done. A later run that finds the work done shortens that time.
func (s *session) killAfterDelay(ctx context.Context, r *run) error {
	if r.number == 0 {
		return s.killWhenDone(ctx, r)
	}
	delay := s.span * time.Duration(r.number) / time.Duration(s.Kills)
	var began time.Time
	in, err := s.strike(ctx, r, s.burst(), amqpproxy.Delivered, func(in *instance) amqpproxy.Action {
		began = time.Now()
		return s.killingLater(delay, "the first delivery")(in)
	})
	if err == nil {
		_, err = in.process.Wait(ctx)
	}
	if err != nil {
		return err
	}
	if last := s.book.locked(func() time.Time { return s.book.settled }); s.book.unfinished() == nil && last.After(began) {
		s.span = max(min(s.span, last.Sub(began)), s.span/2)
	}
	return s.recover(ctx, r, in)
}

func (s *session) killWhenDone(ctx context.Context, r *run) error {
	var began time.Time
	in, err := s.strike(ctx, r, s.burst(), amqpproxy.Delivered, func(*instance) amqpproxy.Action {
		began = time.Now()
		return amqpproxy.Pass
	})
	if err == nil {
		err = s.drain(ctx, s.Timeout)
	}
	if err == nil {
		_, err = s.awaitEffects(ctx, s.grace(), r.keys[len(r.keys)-1])
	}
	if err != nil {
		return err
	}
	s.span = time.Since(began)
	s.kill(in, "when the messages were done")
	return s.recover(ctx, r, in)
}

func (s *session) killAfterCommit(ctx context.Context, r *run) error {
	var commits atomic.Int64
	nth := int64(r.number + 1)
	in, err := s.strike(ctx, r, 1, amqpproxy.Delivered, func(in *instance) amqpproxy.Action {
		s.book.onCommit(func() {
			n := commits.Add(1)
			if n <= nth {
				r.Event(evidence.Event{Actor: in.name, Kind: evidence.Commit})
			}
			if n == nth {
				s.kill(in, fmt.Sprint("after commit ", nth))
			}
		})
		return amqpproxy.Pass
	})
	if err == nil {
		err = s.linger(ctx)
	}
	s.book.onCommit(nil)
	switch n := commits.Load(); {
	case err != nil:
		return err
	case n >= nth:
		return s.recover(ctx, r, in)
	case n == 0:
		return harmless{fmt.Errorf("no commit passed through the URL in %s: the consumer must connect with it, without TLS", s.DatabaseEnv)}
	}
	r.Note(fmt.Sprint("No kill: the message took fewer commits than ", nth, "."))
	return errEnough
}
