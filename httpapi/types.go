package httpapi

import (
	"net/http"
	"slices"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/view"
)

type causeView struct {
	Type     string `json:"type"`
	Cause    string `json:"cause"`
	Retrying int64  `json:"retrying"`
	Failed   int64  `json:"failed"`
}

type statsView struct {
	Types  []view.TypeCounts `json:"types"`
	Errors []causeView       `json:"errors"`
}

type pauseView struct {
	Type   string `json:"type"`
	Paused bool   `json:"paused"`
}

func (a *API) types(c *call) error {
	tenant, err := c.readQuery(map[string]*string{})
	if err != nil {
		return err
	}
	ctx, cancel := c.database()
	defer cancel()
	stats, err := a.app.Stats(ctx, tenant)
	if err != nil {
		return err
	}
	var v statsView
	for _, t := range stats.Types {
		v.Types = append(v.Types, view.TypeCounts(t))
	}
	for _, g := range stats.Errors {
		v.Errors = append(v.Errors, causeView(g))
	}
	return c.answer(http.StatusOK, v)
}

// setPaused refuses a name that it does not know, or a misspelt pause would seem to have worked.
func (a *API) setPaused(paused bool) func(*call) error {
	action, apply := "resume", a.app.Resume
	if paused {
		action, apply = "pause", a.app.Pause
	}
	return func(c *call) error {
		if !c.caller.MayOperateShared() {
			return errNotShared
		}
		typ := c.r.PathValue("type")
		ctx, cancel := c.database()
		defer cancel()
		stats, err := a.app.Stats(ctx, onceward.AllTenants)
		if err != nil {
			return err
		}
		if !slices.Contains(a.cfg.Types, typ) && !slices.ContainsFunc(stats.Types, func(t onceward.TypeStats) bool { return t.Type == typ }) {
			return refuse(http.StatusNotFound, "there is no job type %.100q", typ)
		}
		if err := apply(ctx, typ); err != nil {
			return err
		}
		a.record(c, action, "type", typ)
		return c.answer(http.StatusOK, pauseView{typ, paused})
	}
}
