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

type bulkAction struct {
	do func(context.Context, onceward.Bulk) (int, error)
	// takes are the statuses that it acts on if the filter names none.
	takes []string
}

func (v *visit) bulkAction() (bulkAction, error) {
	switch v.query.Get("action") {
	case "retry":
		return bulkAction{v.app.RetryAll, []string{"retrying", "failed"}}, nil
	case "cancel":
		return bulkAction{v.app.CancelAll, []string{"pending", "retrying", "failed"}}, nil
	}
	return bulkAction{}, fmt.Errorf("%w: the action must be retry or cancel", onceward.ErrInvalid)
}

func (v *visit) confirmBulk() error {
	bulk, err := v.bulkAction()
	if err != nil {
		return err
	}
	s, filter, err := v.selected()
	if err != nil {
		return err
	}
	if now := time.Now(); filter.Until.IsZero() || filter.Until.After(now) {
		filter.Until = now.UTC()
	}
	p := bulkPage{selection: s, Action: v.query.Get("action"), Paused: v.paused(s.Type)}
	p.Confirm = s.Link("bulk", "action", p.Action, "until", filter.Until.Format(timeLayout+":05.999999"))
	if p.Jobs, p.AtLeast, err = v.countBulk(bulk, s, filter); err != nil {
		return err
	}
	return v.show("bulk", p)
}

// countBulk reads the counts where it can, and else walks the jobs for a short while.
func (v *visit) countBulk(bulk bulkAction, s selection, filter onceward.Filter) (jobs int64, atLeast bool, err error) {
	if tally := v.tally(s); tally != nil && (s.Status == "" || slices.Contains(bulk.takes, s.Status)) {
		for _, status := range bulk.takes {
			if s.Status == "" || s.Status == status {
				jobs += tally[status]
			}
		}
		return jobs, false, nil
	}
	ctx, cancel := context.WithTimeout(v.ctx, countWait)
	defer cancel()
	n, err := bulk.do(ctx, onceward.Bulk{Filter: filter, DryRun: true})
	if err != nil && ctx.Err() != nil && n > 0 {
		return int64(n), true, nil
	}
	return int64(n), false, err
}

// applyBulk runs for as long as the browser waits and batches keep committing.
func (v *visit) applyBulk() error {
	bulk, err := v.bulkAction()
	if err != nil {
		return err
	}
	s, filter, err := v.selected()
	if err != nil {
		return err
	}
	if filter.Until.IsZero() {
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

	action := v.query.Get("action")
	n, err := bulk.do(ctx, onceward.Bulk{Filter: filter, Progress: extend})
	v.record(action, "jobs", n, "filter", s.Link(""), "finished", err == nil)
	if err != nil {
		stop := v.explain(err)
		return refusal{stop.Status, fmt.Sprintf("Stopped after %s. %s", count(int64(n), "job"), stop.Text)}
	}
	v.redirect(link("./", "done", action, "n", n))
	return nil
}
