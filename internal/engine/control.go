package engine

import (
	"context"
	"fmt"
	"slices"
)

// Retry makes a failed, cancelled or retrying job due now, with a fresh budget of attempts.
func (e *Engine) Retry(ctx context.Context, id ID) (*Record, error) {
	return e.steerOne(ctx, id, "retried", []Status{Failed, Cancelled, Retrying}, func(j *job) outcome {
		o := j.later(0)
		o.due = 0
		return o
	})
}

// Cancel ends a job that has yet to complete. If it is running, its writes will not commit.
func (e *Engine) Cancel(ctx context.Context, id ID) (*Record, error) {
	return e.steerOne(ctx, id, "cancelled", []Status{Pending, Retrying}, func(j *job) outcome {
		return outcome{status: Cancelled, tally: j.tally}
	})
}

func (e *Engine) steerOne(ctx context.Context, id ID, verb string, from []Status, to func(*job) outcome) (*Record, error) {
	if err := e.outside(ctx); err != nil {
		return nil, err
	}
	moved, err := e.steer(ctx, []ID{id}, from, to)
	for tries := int64(1); err != nil && e.driver.Classify(err) == Contended && sleep(ctx, retryDelay(tries)); tries++ {
		moved, err = e.steer(ctx, []ID{id}, from, to)
	}
	if err != nil {
		return nil, e.unavailable(err)
	}
	rec, err := e.Get(ctx, id)
	if err == nil && moved == 0 {
		return nil, fmt.Errorf("%w: a %s job cannot be %s", ErrState, rec.Status, verb)
	}
	return rec, err
}

// seized stands for the claim of an operator, who takes a job from whoever holds it.
const seized = -1

// steer gives an outcome to those of the jobs that have one of the statuses. Removing their due rows
// voids any claim on them. It locks in the opposite order to a commit, and so yields quickly.
func (e *Engine) steer(ctx context.Context, ids []ID, from []Status, to func(*job) outcome) (moved int, err error) {
	conn, err := e.driver.Acquire(ctx, Write)
	if err != nil {
		return 0, err
	}
	defer conn.Release()
	t := &txn{e: e, db: conn, at: now(), plan: plan{mode: Mode{LockWait: loneLockWait, IdleLimit: idleLimit}}}
	t.send(Stmt{Op: OpBegin, Mode: &t.mode})
	t.send(Stmt{Op: OpLock, Args: []any{ids}, Scan: func(r Row) error {
		j := &job{kind: &Kind{}, claim: seized, won: true}
		var status string
		var origin []byte
		if err := r.Scan(&j.id, &j.kind.Name, &j.key, &status, &j.attempts, &origin, &j.size); err != nil {
			return err
		}
		if m, err := parseOrigin(origin, nil); err != nil {
			return err
		} else if j.key == "" && m != nil {
			j.kind.Name = rerouterPrefix + m.Queue
		}
		if slices.Contains(from, Status(status)) {
			j.try, t.jobs = to(j), append(t.jobs, j)
		}
		return nil
	}})
	if err := t.flush(ctx); err != nil || t.jobs == nil {
		return 0, err
	}
	t.send(Stmt{Op: OpUnschedule, Args: []any{column(t.jobs, jobID)}})
	return len(t.jobs), t.seal(ctx)
}
