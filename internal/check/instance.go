package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/internal/amqpproxy"
	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/evidence"
)

// An instance is one life of the consumer. It has a proxy of its own, which tells whose frames are whose.
type instance struct {
	name    string
	proxy   *amqpproxy.Proxy
	process *child.Process
	started chan struct{} // closed once process is set
	killing sync.Once
	reading atomic.Bool // set once it has subscribed to the queue, or polled it
}

// launch starts one more instance, and waits until it reads from the queue.
func (s *session) launch(ctx context.Context) error {
	s.launched++
	in := &instance{name: fmt.Sprint("consumer ", s.launched), started: make(chan struct{})}
	var err error
	in.proxy, err = amqpproxy.Start(s.Broker, func(e amqpproxy.Event) amqpproxy.Action {
		<-in.started
		return s.observe(ctx, in, e)
	})
	if err != nil {
		return err
	}
	in.process, err = s.sandbox.Start(child.Command{
		Program: s.Command[0], Args: s.Command[1:], Dir: s.dir,
		Env: append(slices.Clone(s.env), s.BrokerEnv+"="+in.proxy.URL()),
	})
	close(in.started)
	if err != nil {
		in.proxy.Close()
		return fmt.Errorf("start the consumer: %w", err)
	}
	s.instances = append(s.instances, in)
	err = s.await(ctx, s.Timeout, func() (bool, error) {
		if in.reading.Load() {
			return true, nil
		}
		if !in.process.Alive() {
			return false, fmt.Errorf("the consumer ended (%s) before it read from queue %q", in.process.Ending(), s.Queue)
		}
		return false, nil
	})
	if errors.Is(err, errDeadline) {
		err = fmt.Errorf("in %s the consumer did not read from queue %q through the URL in %s", s.Timeout, s.Queue, s.BrokerEnv)
	}
	if err != nil {
		return errors.Join(in.explain(err), s.retire(ctx, in))
	}
	return nil
}

// explain adds the end of the instance's output to err.
func (in *instance) explain(err error) error {
	lines := strings.Split(strings.TrimSpace(in.output()), "\n")
	if last := strings.Join(lines[max(0, len(lines)-8):], "\n"); last != "" {
		return fmt.Errorf("%w. Its last output: %s", err, last)
	}
	return err
}

// output leaves out a first line that may have been cut, since half a secret cannot be recognised.
func (in *instance) output() string {
	const maybeCut = 3000
	text := in.process.Output()
	if len(text) > maybeCut {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text
}

// kill stops the process at once, and returns when it is dead.
func (s *session) kill(in *instance, when string) {
	in.killing.Do(func() {
		if in.process.Freeze() == nil {
			s.event(evidence.Event{Actor: in.name, Kind: evidence.Kill, Detail: "SIGKILL " + when})
		}
		if err := in.process.Kill(); err != nil {
			s.book.fail(err)
		}
	})
}

// retire kills an instance if it still runs, and waits until the broker has had its last frames.
func (s *session) retire(ctx context.Context, in *instance) error {
	s.kill(in, "to stop it")
	err := poll(ctx, s.Timeout, func() (bool, error) { return in.proxy.Connections() == 0, nil })
	in.proxy.Close()
	s.instances = slices.DeleteFunc(s.instances, func(other *instance) bool { return other == in })
	s.book.current().Process(evidence.Process{Name: in.name, PID: in.process.PID(), Ending: in.process.Ending(), Output: s.redact(in.output())})
	if errors.Is(err, errDeadline) {
		return errors.New("the consumer's connection outlived SIGKILL: the command must run the consumer itself, not ask a daemon to")
	}
	return nil
}

func (s *session) restart(ctx context.Context, in *instance) error {
	if err := s.retire(ctx, in); err != nil {
		return err
	}
	return s.launch(ctx)
}

// maxExits is how often in one run a consumer may end by itself and be started again.
const maxExits = 5

// supervise does what a service manager would for a consumer that exits on an error.
func (s *session) supervise(ctx context.Context) error {
	for _, in := range slices.Clone(s.instances) {
		if in.process.Alive() {
			continue
		}
		run := s.book.current()
		s.event(evidence.Event{Actor: in.name, Kind: evidence.Fault, Detail: "ended: " + in.process.Ending()})
		if run.exits++; run.exits > maxExits {
			return in.explain(fmt.Errorf("the consumer keeps ending by itself (%s)", in.process.Ending()))
		}
		if err := s.restart(ctx, in); err != nil {
			return err
		}
	}
	return nil
}
