package engine

// This file turns outcomes into rows.

// record writes whatever the fence has not written yet.
func (t *txn) record() {
	var settled, failed []*job
	var events []Event
	counts := map[ID]int64{}
	for _, j := range t.jobs {
		if j.counted() {
			counts[j.id]++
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
	t.schedule(t.scheduled)
	t.publish(events)
	if failed != nil {
		reasons := column(failed, func(j *job) string { return j.try.reason })
		t.send(Stmt{Op: OpFail, Args: []any{column(failed, jobID), column(failed, attemptsOf), reasons, t.at}})
	}
	if len(counts) > 0 {
		ids, ns := make([]ID, 0, len(counts)), make([]int64, 0, len(counts))
		for id, n := range counts {
			ids, ns = append(ids, id), append(ns, n)
		}
		t.send(Stmt{Op: OpCount, Args: []any{ids, ns}})
	}
}

// counted reports whether the job is a delivery that adds to a stored job's duplicates. One that may
// have met its own earlier commit is not.
func (j *job) counted() bool {
	return j.settler != nil && !j.unsure && (j.absorbed || j.lostKey() && j.standing == repeated)
}

func (t *txn) insertArgs(jobs []*job) []any {
	payloads, origins := storedColumns(jobs)
	return []any{
		column(jobs, jobID),
		column(jobs, func(j *job) string { return j.tenant }),
		column(jobs, func(j *job) string { return j.kind.Name }),
		column(jobs, func(j *job) string { return j.key }),
		column(jobs, func(j *job) []byte { return j.fingerprint }),
		column(jobs, statusOf), column(jobs, attemptsOf), payloads, origins,
		column(jobs, resultOf), column(jobs, t.finished), t.at,
	}
}

func (t *txn) settle(jobs []*job) {
	if len(jobs) == 0 {
		return
	}
	payloads, origins := storedColumns(jobs)
	t.send(Stmt{Op: OpSettle, Args: []any{
		column(jobs, jobID), column(jobs, statusOf), column(jobs, attemptsOf),
		column(jobs, resultOf), payloads, origins, column(jobs, t.finished),
	}})
}

func (t *txn) schedule(jobs []*job) {
	if len(jobs) == 0 {
		return
	}
	t.send(Stmt{Op: OpSchedule, Args: []any{
		column(jobs, jobID),
		column(jobs, func(j *job) string { return j.kind.Name }),
		column(jobs, func(j *job) int64 {
			if j.try.crashes >= suspectAt {
				return suspect
			}
			return unclaimed
		}),
		column(jobs, func(j *job) Instant { return max(j.try.due, t.at) }),
		column(jobs, func(j *job) int64 { return j.try.attempts + 1 }),
		column(jobs, func(j *job) int64 { return j.try.spent }),
		column(jobs, func(j *job) int64 { return j.try.crashes }),
		column(jobs, func(j *job) Instant { return j.try.since }),
		column(jobs, func(j *job) int64 { return max(int64(len(j.payload)), j.size) }),
	}})
}

func storedColumns(jobs []*job) (payloads, origins [][]byte) {
	payloads, origins = make([][]byte, len(jobs)), make([][]byte, len(jobs))
	for i, j := range jobs {
		payloads[i], origins[i] = j.stored()
	}
	return payloads, origins
}

func statusOf(j *job) string  { return string(j.try.status) }
func attemptsOf(j *job) int64 { return j.try.attempts }

func resultOf(j *job) []byte {
	if j.try.status != Completed {
		return nil
	}
	return j.effects.result
}

func (t *txn) finished(j *job) Instant {
	if !j.try.status.Ended() {
		return 0
	}
	return t.at
}

// announce tells this process of a commit. Other processes find out by looking.
func (e *Engine) announce(t *txn) {
	e.watchers.notify(t.jobs)
	for _, j := range t.jobs {
		if j.won && j.try.reason != "" {
			e.Logger.Warn("job failed", "type", j.kind.Name, "id", j.id.String(), "key", j.key,
				"status", string(j.try.status), "attempts", j.try.attempts, "error", j.try.reason)
		}
	}
	if n := e.node.Load(); n != nil {
		n.wakeFor(t)
	}
}
