package engine

import (
	"context"
	"fmt"
	"slices"
)

// Action is something that an operator does to jobs.
type Action int

// The actions. The public package documents them.
const (
	Retry Action = iota
	Cancel
)

const maxSteer = 500

func (a Action) from() []Status {
	if a == Cancel {
		return []Status{Pending, Retrying, Failed}
	}
	return []Status{Retrying, Failed, Cancelled}
}

// locked is a job under an operator's lock.
type locked struct {
	*job
	owner    int64
	stripped bool
}

// objection says why the action cannot apply to the job, if it cannot.
func (a Action) objection(j locked) string {
	switch {
	case !slices.Contains(a.from(), j.was):
		return "it is " + string(j.was)
	case j.owner > 0 && (a == Retry || j.orderKey != ""):
		// To revoke the run would let another start beside it.
		return "it is running now"
	case a == Retry && j.owner == waiting:
		return "it is waiting for its order key"
	case a == Retry && j.stripped:
		return "its payload is no longer kept"
	}
	return ""
}

func (a Action) outcome(at Instant, j *job) outcome {
	if a == Cancel {
		return outcome{status: Cancelled, tally: j.tally}
	}
	o := j.later(at, 0)
	o.due = 0
	return o
}

// Apply acts on one job. A retry can replace the payload.
func (e *Engine) Apply(ctx context.Context, a Action, id ID, payload []byte) (*Record, error) {
	if len(payload) > e.MaxPayload {
		return nil, e.tooLarge(payload)
	}
	refusal := fmt.Errorf("%w: %s", ErrNotFound, id)
	_, err := e.steer(ctx, []ID{id}, a, func(j locked) bool {
		refusal = nil
		if objection := a.objection(j); objection != "" {
			refusal = fmt.Errorf("%w: %s", ErrState, objection)
		} else if k := e.kind(j.kind.Name); k != nil && payload != nil {
			refusal = k.validate(payload)
		}
		if payload != nil {
			j.correction, j.size = payload, int64(len(payload))
		}
		return refusal == nil
	})
	if err != nil {
		return nil, err
	}
	if refusal != nil {
		return nil, refusal
	}
	return e.Get(ctx, id)
}

// ApplyAll acts on the jobs that a filter selects, and returns how many. Each batch is
// a transaction of its own. progress hears the count after each.
func (e *Engine) ApplyAll(ctx context.Context, a Action, f Filter, dryRun bool, progress func(int)) (done int, err error) {
	among := a.from()
	if f.Status != "" && f.check() == nil && !slices.Contains(among, f.Status) {
		return 0, fmt.Errorf("%w: it applies to jobs that are %v", ErrState, among)
	}
	if a == Retry && f.Status == "" {
		among = []Status{Retrying, Failed} // what someone cancelled is retried only by name
	}
	op, at := OpOldest, position{created: dawn}
	if a == Cancel {
		op, at = OpNewest, position{created: endOfTime} // or each batch would let the rest of a line run
	}
	s, err := e.search(ctx, f, among, op, maxSteer)
	s.until = min(s.until, e.now()+1)
	for err == nil {
		var found []position
		if found, err = s.after(ctx, e, at); err != nil || len(found) == 0 {
			return done, e.unavailable(err)
		}
		fit := map[ID]bool{}
		var moved int
		moved, err = e.steer(ctx, column(found, positionID), a, func(j locked) bool {
			ok := a.objection(j) == "" && slices.Contains(among, j.was) && (f.Status == "" || f.Status == j.was)
			if ok && dryRun {
				fit[j.id] = true
			}
			return ok && !dryRun
		})
		moved += len(fit)
		if at, done = found[len(found)-1], done+moved; progress != nil {
			progress(done)
		}
	}
	return done, err
}

// seized stands for the claim of an operator, who takes a job from whoever holds it.
const seized = -1

// steer acts on those of the jobs that pass a test, in the order given. Removing their due rows voids
// any claim on them. It locks in the opposite order to a commit, so it yields quickly and tries again.
func (e *Engine) steer(ctx context.Context, ids []ID, a Action, passes func(locked) bool) (moved int, err error) {
	if err := e.outside(ctx); err != nil {
		return 0, err
	}
	if err := e.persist(ctx, func() error { moved, err = e.trySteer(ctx, ids, a, passes); return err }); err != nil {
		return 0, err
	}
	return moved, nil
}

func (e *Engine) trySteer(ctx context.Context, ids []ID, a Action, passes func(locked) bool) (int, error) {
	conn, err := e.driver.Acquire(ctx, Write)
	if err != nil {
		return 0, err
	}
	defer conn.Release()
	t := &txn{e: e, db: conn, at: e.now(), mode: Mode{LockWait: loneLockWait, IdleLimit: idleLimit}}
	found := map[ID]*locked{}
	t.send(Stmt{Op: OpBegin, Mode: &t.mode})
	t.send(Stmt{Op: OpLock, Args: []any{ids}, Scan: func(r Row) error {
		j, err := scanLocked(r)
		found[j.id] = j
		return err
	}})
	t.send(Stmt{Op: OpLockDue, Args: []any{ids}, Scan: func(r Row) error {
		var id ID
		var owner, place int64
		err := r.Scan(&id, &owner, &place)
		if j := found[id]; j != nil {
			j.owner, j.place = owner, place
		}
		return err
	}})
	if err := t.flush(ctx); err != nil {
		return 0, err
	}
	for _, id := range ids {
		if j := found[id]; j != nil && passes(*j) {
			j.try, t.jobs = a.outcome(t.at, j.job), append(t.jobs, j.job)
		}
	}
	if t.jobs == nil {
		return 0, nil
	}
	t.send(Stmt{Op: OpUnschedule, Args: []any{column(t.jobs, jobID)}})
	return len(t.jobs), t.seal(ctx)
}

func scanLocked(r Row) (*locked, error) {
	j := &locked{job: &job{claim: seized, won: true}}
	var status string
	var extras []byte
	if err := r.Scan(&j.id, &j.tenant, &j.typ, &j.key, &status, &j.attempts, &j.cause, &extras, &j.size); err != nil {
		return j, err
	}
	j.was, j.kind, j.stripped = Status(status), &Kind{Name: j.typ}, j.size < 0
	err := j.restore(extras)
	if j.key == "" && j.message != nil {
		j.kind.Name = rerouterPrefix + j.message.Queue
	}
	return j, err
}
