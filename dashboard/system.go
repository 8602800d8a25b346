package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/onceward/onceward"
)

func (v *visit) pause() error  { return v.setPaused("pause", v.app.Pause) }
func (v *visit) resume() error { return v.setPaused("resume", v.app.Resume) }

func (v *visit) setPaused(action string, do func(context.Context, string) error) error {
	typ := v.query.Get("type")
	if err := do(v.ctx, typ); err != nil {
		return err
	}
	v.record(action, "type", typ)
	v.redirect(link("./", "done", action))
	return nil
}

func (v *visit) workers() error {
	system, err := v.app.System(v.ctx)
	if err != nil {
		return err
	}
	return v.show("workers", system)
}

type outboxPage struct {
	onceward.System
	Events []onceward.Unsent
	// After and Next are where this page and the next begin. Next is zero on the last.
	After, Next int64
}

func (v *visit) outbox() (err error) {
	var p outboxPage
	if p.After, err = parseSeq(cmp.Or(v.query.Get("after"), "0")); err != nil {
		return err
	}
	if p.System, err = v.app.System(v.ctx); err != nil {
		return err
	}
	if p.Events, err = v.app.Outbox(v.ctx, p.After, pageSize+1); err != nil {
		return err
	}
	if len(p.Events) > pageSize {
		p.Events, p.Next = p.Events[:pageSize], p.Events[pageSize-1].Seq
	}
	return v.show("outbox", p)
}

func (v *visit) discard() error {
	seq, err := parseSeq(v.query.Get("seq"))
	if err != nil {
		return err
	}
	if err := v.app.Discard(v.ctx, seq); err != nil {
		return err
	}
	v.record("discard", "event", seq)
	v.redirect(link("outbox", "done", "discard"))
	return nil
}

func parseSeq(text string) (int64, error) {
	seq, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w: %.40q is not the number of an event", onceward.ErrInvalid, text)
	}
	return seq, nil
}
