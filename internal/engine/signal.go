package engine

import (
	"context"
)

// signal wakes one loop. Sends merge, and one to a nil signal does nothing.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) clear() {
	select {
	case <-s:
	default:
	}
}

// wait reports whether the signal came before ctx ended.
func (s signal) wait(ctx context.Context) bool {
	select {
	case <-s:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// repeat calls step at each signal, and again for as long as it has more to do or fails.
func (n *node) repeat(what string, wake signal, step func() (more bool, err error)) {
	trouble := troubles{log: n.e.Logger}
	for failures := int64(0); wake.wait(n.ctx); {
		more, err := step()
		if err == nil {
			failures = 0
		} else if failures++; n.ctx.Err() == nil {
			trouble.report(what+" failed; trying again", err)
			sleep(n.ctx, retryDelay(failures))
		}
		if more || err != nil {
			wake.send()
		}
	}
}

// insist calls try until it succeeds or shutdown begins.
func (n *node) insist(what string, trouble *troubles, try func() error) {
	for tries := int64(1); n.ctx.Err() == nil; tries++ {
		err := try()
		if err == nil || n.ctx.Err() != nil {
			return
		}
		trouble.report(what+" failed; trying again", err)
		sleep(n.ctx, retryDelay(tries))
	}
}
