package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/onceward/onceward"
)

const (
	// countWait bounds a count that has to walk the jobs. Past it, the count is a lower bound.
	countWait = 5 * time.Second
	// batchWait is how long bulk work may go without finishing a batch.
	batchWait = 30 * time.Second
)

type bulkPage struct {
	selection
	Action string
	Jobs   int64
	// AtLeast is set if the counting was cut short.
	AtLeast, Paused bool
	// Confirm is where to post. It leaves out jobs that are created after the count.
	Confirm string
}

// bulk is an action on the jobs that a request selects.
type bulk struct {
	selection
	filter onceward.Filter
	action string
	do     func(context.Context, onceward.Bulk) (int, error)
	// takes are the statuses that it acts on if the filter names none.
	takes []string
}

func (v *visit) bulk() (b bulk, err error) {
	switch b.action = v.query.Get("action"); b.action {
	case "retry":
		b.do, b.takes = v.app.RetryAll, []string{"retrying", "failed"}
	case "cancel":
		b.do, b.takes = v.app.CancelAll, []string{"pending", "retrying", "failed"}
	default:
		return b, fmt.Errorf("%w: the action must be retry or cancel", onceward.ErrInvalid)
	}
	b.selection, b.filter, err = v.selected()
	return b, err
}

func (v *visit) confirmBulk() error {
	b, err := v.bulk()
	if err != nil {
		return err
	}
	if now := time.Now(); b.filter.Until.IsZero() || b.filter.Until.After(now) {
		b.filter.Until = now.UTC()
	}
	p := bulkPage{selection: b.selection, Action: b.action, Paused: v.paused(b.Type)}
	p.Confirm = b.Link("bulk", "action", p.Action, "until", b.filter.Until.Format(timeLayout+":05.999999"))
	if p.Jobs, p.AtLeast, err = v.countBulk(b); err != nil {
		return err
	}
	return v.show("bulk", p)
}

// countBulk reads the counts where it can, and else walks the jobs for a short while.
func (v *visit) countBulk(b bulk) (jobs int64, atLeast bool, err error) {
	if tally := v.tally(b.selection); tally != nil && (b.Status == "" || slices.Contains(b.takes, b.Status)) {
		for _, status := range b.takes {
			if b.Status == "" || b.Status == status {
				jobs += tally[status]
			}
		}
		return jobs, false, nil
	}
	ctx, cancel := context.WithTimeout(v.ctx, countWait)
	defer cancel()
	n, err := b.do(ctx, onceward.Bulk{Filter: b.filter, DryRun: true})
	if err != nil && ctx.Err() != nil && n > 0 {
		return int64(n), true, nil
	}
	return int64(n), false, err
}

// applyBulk runs for as long as the browser waits and batches keep committing.
func (v *visit) applyBulk() error {
	b, err := v.bulk()
	if err != nil {
		return err
	}
	if b.filter.Until.IsZero() {
		return fmt.Errorf("%w: a bulk action must come from its confirmation page", onceward.ErrInvalid)
	}
	ctx, cancel := context.WithCancel(v.r.Context())
	defer cancel()
	stalled := time.AfterFunc(batchWait, cancel)
	defer stalled.Stop()
	extend := func(int) {
		stalled.Reset(batchWait)
		_ = http.NewResponseController(v.w).SetWriteDeadline(time.Now().Add(2 * batchWait)) // not every writer has one
	}
	extend(0)

	n, err := b.do(ctx, onceward.Bulk{Filter: b.filter, Progress: extend})
	v.record(b.action, "jobs", n, "filter", b.Link(""), "finished", err == nil)
	if err != nil {
		stop := v.explain(err)
		return refusal{stop.Status, fmt.Sprintf("Stopped after %s: %s", count(int64(n), "job"), stop.Text)}
	}
	v.redirect(link("./", "done", b.action, "n", n))
	return nil
}
