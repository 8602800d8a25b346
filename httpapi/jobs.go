package httpapi

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/onceward/onceward"
)

const largestPage = 1000

// action is App.Get, App.Retry or App.Cancel.
type action func(context.Context, onceward.ID) (*onceward.Record, error)

// act applies an action to the job that the path names.
func (c *call) act(do action) (*onceward.Record, error) {
	id, err := onceward.ParseID(c.r.PathValue("id"))
	if err != nil {
		return nil, refuse(http.StatusNotFound, "no such job: %.60q is not a job id", c.r.PathValue("id"))
	}
	ctx, cancel := c.database()
	defer cancel()
	return do(ctx, id)
}

func (a *API) get(c *call) error {
	record, err := c.act(a.app.Get)
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, viewOf(a.hold(c, record)))
}

func steer(do action) func(*call) error {
	return func(c *call) error {
		record, err := c.act(do)
		if err != nil {
			return err
		}
		return c.answer(http.StatusOK, viewOf(record))
	}
}

func (a *API) list(c *call) error {
	filter, err := parseFilter(c.r.URL.RawQuery)
	if err != nil {
		return err
	}
	ctx, cancel := c.database()
	defer cancel()
	page, err := a.app.List(ctx, filter)
	if err != nil {
		return err
	}
	view := pageView{Next: orNull(page.Next)}
	for _, record := range page.Jobs {
		view.Jobs = append(view.Jobs, viewOf(record))
	}
	return c.answer(http.StatusOK, view)
}

// parseFilter refuses what it does not know, since a misspelt filter would list every job.
func parseFilter(rawQuery string) (f onceward.Filter, err error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return f, refuse(http.StatusBadRequest, "the query is malformed: %s", err)
	}
	var limit string
	fields := map[string]*string{
		"tenant": &f.Tenant, "type": &f.Type, "key": &f.Key, "status": (*string)(&f.Status), "limit": &limit, "cursor": &f.Cursor,
	}
	for name, values := range query {
		switch {
		case fields[name] == nil:
			return f, refuse(http.StatusBadRequest, "unknown parameter %.60q: a list takes tenant, type, key, status, limit and cursor", name)
		case len(values) > 1:
			return f, refuse(http.StatusBadRequest, "the parameter %s is given more than once", name)
		}
		*fields[name] = values[0]
	}
	if limit != "" {
		if f.Limit, err = strconv.Atoi(limit); err != nil || f.Limit < 1 {
			return f, refuse(http.StatusBadRequest, "the limit must be a whole number from 1, not %.60q", limit)
		}
	}
	f.Limit = min(f.Limit, largestPage)
	return f, nil
}
