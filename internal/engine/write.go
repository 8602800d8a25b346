package engine

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"
)

const (
	// savepointEvery keeps a full group at 32 subtransactions; PostgreSQL slows past 64.
	savepointEvery = 8
	// guardedStride is how many jobs share a round trip when failures are expected.
	guardedStride = 32
)

// write runs the winners' statements. Unguarded, any failure ends the transaction. Guarded, a job
// whose statement fails gets another outcome, and its neighbours' statements are replayed from the
// last savepoint.
func (t *txn) write(ctx context.Context) error {
	t.stage = writing
	writers := filter(t.jobs, func(j *job) bool { return j.succeeds() && len(j.effects.writes) > 0 })
	if writers == nil {
		t.sample.jobs = len(filter(t.jobs, (*job).succeeds)) // they cost nothing
		return nil
	}
	if !t.guarded {
		t.sendWrites(writers)
		if t.hurried && !slices.ContainsFunc(writers, func(j *job) bool { return j.effects.counted }) {
			return nil // they travel with the COMMIT
		}
		return t.flushWrites(ctx, writers)
	}

	rewound := false // a savepoint outlives the rollback to it, and serves again
	for done := 0; done < len(writers); {
		chunk := writers[done:min(done+guardedStride, len(writers))]
		for i := 0; i < len(chunk); i += savepointEvery {
			if i > 0 || !rewound {
				t.send(Stmt{Op: OpSavepoint, SQL: savepoint(done + i)})
			}
			t.sendWrites(chunk[i:min(i+savepointEvery, len(chunk))])
		}
		err := t.flushWrites(ctx, chunk)
		if rewound = err != nil; !rewound {
			done += len(chunk)
			continue
		}
		if !t.excuse(err) {
			return err
		}
		at := done + slices.Index(chunk, t.culprit)
		done = at - at%savepointEvery
		if _, gone := t.Run(ctx, []Stmt{{Op: OpRollbackTo, SQL: savepoint(done)}}); gone != nil {
			return err
		}
		writers, t.culprit = slices.Delete(writers, at, at+1), nil
		t.sample.troubled = true
	}
	return nil
}

// excuse gives the culprit the outcome that err calls for, if the group can go on without it.
func (t *txn) excuse(err error) bool {
	switch fault := t.e.driver.Classify(err); {
	case t.culprit == nil:
		return false
	case fault == Refused:
		t.culprit.try = t.culprit.failure(t.e.now(), err)
	case fault == Contended && t.impatient:
		t.culprit.try = t.culprit.deferral(t.e.now())
	default:
		return false
	}
	return true
}

func savepoint(position int) string { return "onceward_" + strconv.Itoa(position) }

func (t *txn) sendWrites(jobs []*job) {
	t.pending = slices.Grow(t.pending, len(jobs)*len(jobs[0].effects.writes))
	for _, j := range jobs {
		for _, w := range j.effects.writes {
			t.send(Stmt{Op: OpUser, SQL: w.sql, Args: w.args, owner: j, want: w.rows})
		}
	}
}

func (t *txn) flushWrites(ctx context.Context, jobs []*job) error {
	began := time.Now()
	err := t.flush(ctx)
	if err == nil {
		t.sample.trips++
		t.sample.jobs += len(jobs)
		t.sample.took += time.Since(began)
	}
	return err
}

type countError struct {
	sql       string
	want, got int64
}

func (e *countError) Error() string {
	return fmt.Sprintf("the statement affected %d rows and must affect %d: %.200s", e.got, e.want, e.sql)
}
