package engine

import (
	"fmt"
	"time"
)

const maxPurge = 500

// horizon is how long a job's retries can go on.
func (k *Kind) horizon() time.Duration {
	var hours float64
	for delay, n := k.Backoff, 1; n < k.MaxAttempts && hours < 1e6; n++ {
		hours += (delay + k.Timeout).Hours()
		delay = min(2*delay, max(k.Backoff, maxBackoff))
	}
	total := time.Duration(hours*float64(time.Hour)) + k.Timeout
	if k.RetryFor > 0 {
		return min(total, k.RetryFor+k.Timeout)
	}
	return total
}

func (k *Kind) checkRetention() error {
	switch {
	case k.KeepKeys > 0 && k.KeepKeys < k.horizon():
		return fmt.Errorf("job type %q would forget keys after %s, sooner than the %s for which it retries: keep them longer",
			k.Name, k.KeepKeys, k.horizon().Round(time.Second))
	case k.KeepMessages && k.KeepPayloads == 0 && k.KeepKeys == 0:
		return fmt.Errorf("job type %q keeps the bodies of messages, and must say for how long it keeps payloads", k.Name)
	}
	return nil
}

// tooOld gives the reason why a message with no record cannot be taken as new, if there is one.
func (j *job) tooOld(at Instant) error {
	if sent := j.message.Timestamp; j.kind.KeepKeys == 0 || sent.IsZero() || at.Time().Sub(sent) <= j.kind.KeepKeys {
		return nil
	}
	return fmt.Errorf("the message is older than the %s for which keys are kept, so it cannot be shown to be new", j.kind.KeepKeys)
}

// expire makes one pass over the jobs that have outlived their type's retention.
func (n *node) expire() error {
	for _, w := range n.workers {
		k := w.kind
		if k.KeepKeys == 0 && k.KeepPayloads == 0 {
			continue
		}
		ranges, err := n.e.ranges(n.ctx, Filter{Tenant: AllTenants, Type: k.Name}, []Status{Completed, Cancelled})
		for i := 0; err == nil && i < len(ranges); i++ {
			err = n.expireRange(k, ranges[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// expireRange walks by the time of creation, which the index has. The statements then test the time
// at which each job ended, which is never earlier.
func (n *node) expireRange(k *Kind, r jobRange) error {
	cutoff := func(keep time.Duration) Instant {
		if keep == 0 {
			return dawn
		}
		return max(dawn, n.e.now().add(-keep))
	}
	keys, payloads := cutoff(k.KeepKeys), cutoff(k.KeepPayloads)
	s := search{ranges: []jobRange{r}, op: OpOldest, since: dawn, until: max(keys, payloads), limit: maxPurge}
	for at := (position{created: dawn}); ; {
		began := time.Now()
		found, err := s.after(n.ctx, n.e, at)
		if err != nil || len(found) == 0 {
			return err
		}
		if err := n.purge(r, found, keys, payloads); err != nil {
			return err
		}
		at = found[len(found)-1]
		sleep(n.ctx, time.Since(began)) // live traffic gets at least half the time
	}
}

func (n *node) purge(r jobRange, found []position, keys, payloads Instant) error {
	var first []Stmt
	var gone []ID
	if old := filter(found, func(p position) bool { return p.created < keys }); old != nil {
		first = append(first, Stmt{Op: OpPurge, Args: []any{column(old, positionID), string(r.status), keys}, Scan: func(row Row) error {
			gone = append(gone, ID{})
			return row.Scan(&gone[len(gone)-1])
		}})
	}
	if full := filter(found, func(p position) bool { return p.created < payloads && p.size > 0 }); full != nil {
		first = append(first, Stmt{Op: OpStrip, Args: []any{column(full, positionID), string(r.status), payloads}})
	}
	if first == nil {
		return nil
	}
	return n.e.transact(n.hard, &choreMode, first, func() []Stmt {
		if gone == nil {
			return nil
		}
		c := counts{{tenant: r.tenant, typ: r.typ, metric: metricPurged}: int64(len(gone))}
		if r.status != Completed {
			c = counts{{tenant: r.tenant, typ: r.typ, metric: string(r.status)}: -int64(len(gone))}
		}
		return append(c.write(OpLogCounts, n.e.now()), Stmt{Op: OpForgetFailures, Args: []any{gone}})
	})
}

// housekeep repeats a chore every few beats, or less often if that would take over 5% of the time.
func (n *node) housekeep(what string, beats time.Duration, chore func() (more bool, err error)) {
	trouble := troubles{log: n.e.Logger}
	for n.health.await(n.ctx) == nil {
		began := time.Now()
		more, err := chore()
		if err != nil && n.ctx.Err() == nil {
			trouble.report(what+" failed; trying again", err)
		}
		if !more || err != nil {
			sleep(n.ctx, jitter(max(beats*n.e.rig.Beat, min(20*time.Since(began), time.Hour))))
		}
	}
}
