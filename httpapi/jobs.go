package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/jsondoc"
	"github.com/onceward/onceward/internal/view"
)

const largestPage = 1000

// find reads the job that the path names. Another tenant's gets the same answer as a missing one.
func (a *API) find(c *call) (*onceward.Record, error) {
	id, err := onceward.ParseID(c.r.PathValue("id"))
	if err != nil {
		return nil, refuse(http.StatusNotFound, "no such job: %.60q is not a job id", c.r.PathValue("id"))
	}
	ctx, cancel := c.database()
	defer cancel()
	record, err := a.app.Get(ctx, id)
	if errors.Is(err, onceward.ErrNotFound) || err == nil && !c.caller.MaySee(record.Tenant) {
		return nil, refuse(http.StatusNotFound, "no such job: %s", id)
	}
	return record, err
}

func (a *API) get(c *call) error {
	record, err := a.find(c)
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, view.Job(a.hold(c, record)))
}

func (a *API) steer(c *call, action string, do func(context.Context, onceward.ID) (*onceward.Record, error)) error {
	record, err := a.find(c)
	if err != nil {
		return err
	}
	ctx, cancel := c.database()
	defer cancel()
	if record, err = do(ctx, record.ID); err != nil {
		return err
	}
	a.record(c, action, "job", record.ID.String())
	return c.answer(http.StatusOK, view.Job(a.hold(c, record)))
}

func (a *API) cancel(c *call) error { return a.steer(c, "cancel", a.app.Cancel) }

func (a *API) retry(c *call) error {
	body, err := c.readBody(a.app.MaxPayload())
	if err != nil {
		return err
	}
	var f fields
	if len(bytes.TrimSpace(jsondoc.Trim(body))) > 0 {
		if f, err = parseFields(body, `{"payload": {}}`, "payload"); err != nil {
			return err
		}
	}
	if f["payload"] == nil {
		return a.steer(c, "retry", a.app.Retry)
	}
	return a.steer(c, "correct", func(ctx context.Context, id onceward.ID) (*onceward.Record, error) {
		return a.app.RetryWith(ctx, id, f["payload"])
	})
}

func (a *API) holder(c *call) error {
	var orderKey string
	tenant, err := c.readQuery(map[string]*string{"order_key": &orderKey})
	switch {
	case err != nil:
		return err
	case orderKey == "":
		return refuse(http.StatusBadRequest, "the parameter order_key is missing")
	case tenant == onceward.AllTenants:
		return refuse(http.StatusBadRequest, "each tenant has its own order keys: name one tenant")
	}
	ctx, cancel := c.database()
	defer cancel()
	record, err := a.app.Holder(ctx, tenant, orderKey)
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, view.Job(record))
}

func (a *API) list(c *call) error {
	filter, err := c.readFilter()
	if err != nil {
		return err
	}
	ctx, cancel := c.database()
	defer cancel()
	page, err := a.app.List(ctx, filter)
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, view.Page(page))
}

func (c *call) readFilter() (f onceward.Filter, err error) {
	var limit, since, until string
	f.Tenant, err = c.readQuery(map[string]*string{
		"type": &f.Type, "key": &f.Key, "status": (*string)(&f.Status), "error": &f.Error, "cause": &f.Cause,
		"since": &since, "until": &until, "limit": &limit, "cursor": &f.Cursor,
	})
	if err != nil {
		return f, err
	}
	if limit != "" {
		if f.Limit, err = strconv.Atoi(limit); err != nil || f.Limit < 1 {
			return f, refuse(http.StatusBadRequest, "the limit must be a whole number from 1, not %.60q", limit)
		}
	}
	f.Limit = min(f.Limit, largestPage)
	var badSince, badUntil error
	f.Since, badSince = parseTime("since", since)
	f.Until, badUntil = parseTime("until", until)
	return f, cmp.Or(badSince, badUntil)
}
