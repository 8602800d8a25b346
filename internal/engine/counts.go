package engine

import (
	"cmp"
	"time"
)

// Counts make reports cheap however many jobs there are. Each commit appends what it changed to a
// log, which touches no shared row, and housekeeping folds the log into totals and minutes.

// A metric is a Status, counting the jobs that have it, or one of these. Jobs that retention has
// removed stay in Completed and are counted in purged, so that Completed only rises.
const (
	metricFailures   = "failures"
	metricDuplicates = "duplicates"
	metricConflicts  = "conflicts"
	metricPurged     = "purged"
)

const (
	maxFold = 20000
	history = 24 * time.Hour
)

type counter struct {
	// minute is dawn for a total.
	minute                     Instant
	tenant, typ, metric, cause string
}

type counts map[counter]int64

// add counts what the current transaction does to j.
func (c counts) add(j *job) {
	count := func(metric, cause string, n int64) { c[counter{0, j.tenant, j.typ, metric, cause}] += n }
	if j.counted() {
		count(metricDuplicates, "", 1)
	} else if j.repeats() || j.unsure {
		// The commit that stored the job may have been cut short in its wait for a standby. Only a
		// transaction that writes something waits in its turn.
		count(metricDuplicates, "", 0)
	}
	if j.conflicted() {
		count(metricConflicts, "", 1)
	}
	if !j.won {
		return
	}
	if j.was != "" {
		count(string(j.was), j.cause, -1)
	}
	count(string(j.try.status), causeAfter(j), 1)
	if j.try.reason != "" {
		count(metricFailures, "", 1)
	}
}

// conflicted reports a submission that met another payload, or a dead letter that records one.
func (j *job) conflicted() bool {
	if j.settler == nil {
		return j.lostKey() && j.standing == conflicting
	}
	return j.won && j.holder != ID{}
}

// write is the statement that adds the counts, in an order that racing folds share. It keeps a
// zero of duplicates, which add wants written.
func (c counts) write(op Op, at Instant) []Stmt {
	keys := sortedKeys(c, func(a, b counter) int {
		return cmp.Or(cmp.Compare(a.minute, b.minute), cmp.Compare(a.tenant, b.tenant), cmp.Compare(a.typ, b.typ),
			cmp.Compare(a.metric, b.metric), cmp.Compare(a.cause, b.cause))
	})
	if keys = filter(keys, func(k counter) bool { return c[k] != 0 || k.metric == metricDuplicates }); keys == nil {
		return nil
	}
	return []Stmt{{Op: op, Args: []any{
		column(keys, func(k counter) Instant { return cmp.Or(k.minute, at) }),
		column(keys, func(k counter) string { return k.tenant }),
		column(keys, func(k counter) string { return k.typ }),
		column(keys, func(k counter) string { return k.metric }),
		column(keys, func(k counter) string { return k.cause }),
		column(keys, func(k counter) int64 { return c[k] }),
	}}}
}

func scanCount(each func(counter, int64)) func(Row) error {
	return func(r Row) error {
		var k counter
		var n int64
		err := r.Scan(&k.minute, &k.tenant, &k.typ, &k.metric, &k.cause, &n)
		each(k, n)
		return err
	}
}

func (t Instant) minute() Instant { return t - t%Instant(time.Minute.Microseconds()) }

// fold moves a batch of the log into the totals and the minutes.
func (n *node) fold() (more bool, err error) {
	sums, rows := counts{}, 0
	drain := Stmt{Op: OpDrainCounts, Args: []any{int64(maxFold)}, Scan: scanCount(func(k counter, by int64) {
		rows++
		sums[counter{dawn, k.tenant, k.typ, k.metric, k.cause}] += by
		sums[counter{k.minute.minute(), k.tenant, k.typ, k.metric, ""}] += by
	})}
	err = n.e.transact(n.hard, &choreMode, []Stmt{drain}, func() []Stmt {
		if rows == 0 {
			return nil
		}
		return append(sums.write(OpAddCounts, 0), Stmt{Op: OpPruneCounts, Args: []any{dawn, n.e.now().add(-history)}})
	})
	return rows == maxFold, err
}
