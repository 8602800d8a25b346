package engine

import (
	"context"
	"slices"
)

// This file turns outcomes into rows.

// dueAt is a kind of job that a transaction has made due.
type dueAt struct {
	typ      string
	priority int64
}

// record writes whatever the fence has not written yet.
func (t *txn) record(ctx context.Context) error {
	var settled, failed []*job
	var events []Event
	duplicates, changes := map[ID]int64{}, counts{}
	for _, j := range t.everyone() {
		if changes.add(j); j.counted() {
			duplicates[j.id]++
		}
		if !j.won {
			continue
		}
		if j.claim != 0 || j.try != j.next || j.effects.late {
			settled = append(settled, j)
		}
		if j.try.reason != "" {
			failed = append(failed, j)
		}
		if !j.try.status.Ended() {
			t.scheduled = append(t.scheduled, j)
		}
		if j.succeeds() {
			events = append(events, j.effects.events...)
		}
	}
	t.settle(settled)
	if failed != nil {
		reasons := column(failed, func(j *job) string { return j.try.reason })
		t.send(Stmt{Op: OpFail, Args: []any{column(failed, jobID), column(failed, attemptsOf), reasons, t.at}})
	}
	if len(duplicates) > 0 {
		ids := sortedKeys(duplicates, compareIDs)
		t.send(Stmt{Op: OpCount, Args: []any{ids, column(ids, func(id ID) int64 { return duplicates[id] })}})
	}
	t.pending = append(t.pending, changes.write(OpLogCounts, t.at)...)
	return t.enqueue(ctx, events)
}

// enqueue writes the due rows and the events, each in its place if it has an order key.
func (t *txn) enqueue(ctx context.Context, events []Event) error {
	t.due = map[dueAt]bool{}
	places, promote, err := t.lockLines(ctx, events)
	t.schedule(t.scheduled, places)
	t.publish(events, places)
	t.pending = append(t.pending, promote...)
	return err
}

// everyone is the transaction's jobs and their follow-ups.
func (t *txn) everyone() []*job {
	if t.followUps == nil {
		return t.jobs
	}
	return slices.Concat(t.jobs, t.followUps)
}

// counted reports whether the job is a delivery that adds to a stored job's duplicates. One that may
// have met its own earlier commit is not.
func (j *job) counted() bool { return j.settler != nil && !j.unsure && j.repeats() }

func (j *job) repeats() bool { return j.absorbed || j.lostKey() && j.standing == repeated }

// insertStmt takes the jobs' keys. The main path, messages that leave no body, has a narrower statement.
func (t *txn) insertStmt(jobs []*job) Stmt {
	args := []any{
		column(jobs, jobID),
		column(jobs, func(j *job) string { return j.tenant }),
		column(jobs, func(j *job) string { return j.typ }),
		column(jobs, func(j *job) string { return j.key }),
		column(jobs, func(j *job) []byte { return j.fingerprint }),
		column(jobs, resultOf), column(jobs, shelfOf),
	}
	if !slices.ContainsFunc(jobs, func(j *job) bool { return !j.slim() }) {
		return Stmt{Op: OpInsertDone, Args: append(args, t.at)}
	}
	return Stmt{Op: OpInsert, Args: append(append(args, t.outcomeColumns(jobs)...), column(jobs, func(j *job) Instant { return j.created }))}
}

func (t *txn) settle(jobs []*job) {
	if len(jobs) > 0 {
		t.send(Stmt{Op: OpSettle, Args: append([]any{column(jobs, jobID), column(jobs, resultOf), column(jobs, shelfOf)}, t.outcomeColumns(jobs)...)})
	}
	for _, j := range jobs {
		if j.correction != nil {
			t.send(Stmt{Op: OpCorrect, Args: []any{j.id, j.correction}})
		}
	}
}

// outcomeColumns are status, attempts, cause, finished, payload and extras.
func (t *txn) outcomeColumns(jobs []*job) []any {
	payloads, extras := make([][]byte, len(jobs)), make([][]byte, len(jobs))
	for i, j := range jobs {
		payloads[i], extras[i] = j.stored()
	}
	return []any{
		column(jobs, func(j *job) string { return string(j.try.status) }),
		column(jobs, attemptsOf), column(jobs, causeAfter),
		column(jobs, func(j *job) Instant {
			if !j.try.status.Ended() {
				return 0
			}
			return t.at
		}),
		payloads, extras,
	}
}

func attemptsOf(j *job) int64 { return j.try.attempts }

func shelfOf(j *job) int64 { return shelf(j.tenant, j.typ, string(j.try.status)) }

func resultOf(j *job) []byte {
	if j.try.status != Completed {
		return nil
	}
	return j.effects.result
}

func (t *txn) schedule(jobs []*job, places lines) {
	if len(jobs) == 0 {
		return
	}
	n := len(jobs)
	owners, priorities, inLine := make([]int64, n), make([]int64, n), make([]int64, n)
	times, announced := make([]Instant, n), make([]Instant, n)
	for i, j := range jobs {
		// Each microsecond apart, so that jobs run in the order in which they were given.
		times[i], priorities[i], inLine[i] = max(j.try.due, t.at-Instant(n-1-i)), j.priority, j.place
		if j.try.keepsTurn {
			times[i] = j.try.due
		}
		if j.joins(j.try) {
			inLine[i] = places.next(j.line())
		}
		switch {
		case j.joins(j.try) && inLine[i] > 1:
			owners[i] = waiting
		case j.try.crashes >= suspectAt:
			owners[i], priorities[i] = suspect, min(j.try.crashes-suspectAt, lone)
		case j.priority == 0:
			announced[i] = times[i]
		}
		if owners[i] == unclaimed && times[i] <= t.at {
			t.due[dueAt{j.kind.Name, j.priority}] = true
		}
	}
	t.send(Stmt{Op: OpSchedule, Args: []any{
		column(jobs, jobID),
		column(jobs, func(j *job) string { return j.kind.Name }),
		owners, priorities, times, announced,
		column(jobs, func(j *job) int64 { return j.try.attempts + 1 }),
		column(jobs, func(j *job) int64 { return j.try.spent }),
		column(jobs, func(j *job) int64 { return j.try.crashes }),
		column(jobs, func(j *job) Instant { return j.try.since }),
		column(jobs, func(j *job) int64 { return max(int64(len(j.payload)), j.size) }),
		column(jobs, (*job).line), inLine,
		column(jobs, func(j *job) int64 { return shelf(j.kind.Name) }),
	}})
}

// announce tells this process of a commit. Other processes find out by looking.
func (e *Engine) announce(t *txn) {
	e.watchers.notify(t.jobs)
	for _, j := range t.jobs {
		if j.won && j.try.reason != "" && e.failureLog.admit(e.Logger) {
			e.Logger.Warn("job failed", "type", j.typ, "id", j.id.String(), "key", j.key,
				"status", string(j.try.status), "attempts", j.try.attempts, "error", j.try.reason)
		}
	}
	if n := e.node.Load(); n != nil {
		n.wakeFor(t)
	}
	e.observe(t)
}
