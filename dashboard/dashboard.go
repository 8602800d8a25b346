// Package dashboard serves web pages from which an operator watches an App's jobs, and pauses,
// retries and cancels them.
//
// Its links are relative, so it works under any prefix:
//
//	mux.Handle("/ops/", http.StripPrefix("/ops", dashboard.New(app, dashboard.Config{Guard: guard})))
//
// With tokens, the browser asks for one: give it as the password, under any user name.
package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/access"
)

const (
	// databaseWait is how long a request waits for the database before it is answered with 503.
	databaseWait = 8 * time.Second
	// maxVisits bounds the memory and connections that pages take from jobs. The rest wait their turn.
	maxVisits = 16
)

// Config holds a dashboard's settings. The zero value is a sound choice on loopback.
type Config struct {
	// Guard decides who is admitted, and to which tenant. Only operators are served.
	Guard access.Guard
	// Types describes job types by name. It is only shown: the limits in force are the App's.
	Types map[string]TypeInfo
	// Logger hears what operators change, and the causes that pages leave out. The default is slog.Default().
	Logger *slog.Logger
}

// TypeInfo is what to show beside a job type's counts. Zero fields are left out.
type TypeInfo struct {
	// MaxRunning is as given to onceward.MaxRunning.
	MaxRunning int
	// Rate and Per are as given to onceward.Rate.
	Rate int
	Per  time.Duration
	// Schedules are shown to those who may see their tenant.
	Schedules []onceward.Schedule
}

type dashboard struct {
	app   *onceward.App
	cfg   Config
	turns chan struct{}
}

// New returns the dashboard of an App, which need not be running.
func New(app *onceward.App, cfg Config) http.Handler {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	return &dashboard{app: app, cfg: cfg, turns: make(chan struct{}, maxVisits)}
}

// visit is one request.
type visit struct {
	*dashboard
	ctx    context.Context
	w      http.ResponseWriter
	r      *http.Request
	caller access.Caller
	query  url.Values
	// stats are the caller's, and are read for every page.
	stats onceward.Stats
}

type route struct {
	serve func(*visit) error
	// shared marks what belongs to all tenants.
	shared bool
}

// Every path is one segment, which is what lets all links be relative. No GET may change anything:
// the Guard admits links from other sites.
var routes = map[string]route{
	"GET ":         {serve: (*visit).overview},
	"GET errors":   {serve: (*visit).causes},
	"GET jobs":     {serve: (*visit).jobs},
	"GET search":   {serve: (*visit).search},
	"GET job":      {serve: (*visit).job},
	"GET payload":  {serve: (*visit).download},
	"GET bulk":     {serve: (*visit).confirmBulk},
	"POST bulk":    {serve: (*visit).applyBulk},
	"POST retry":   {serve: (*visit).retry},
	"POST correct": {serve: (*visit).correct},
	"POST cancel":  {serve: (*visit).cancel},
	"GET outbox":   {serve: (*visit).outbox, shared: true},
	"GET workers":  {serve: (*visit).workers, shared: true},
	"POST discard": {serve: (*visit).discard, shared: true},
	"POST pause":   {serve: (*visit).pause, shared: true},
	"POST resume":  {serve: (*visit).resume, shared: true},
}

var safeguards = map[string]string{
	"Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; " +
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"X-Frame-Options":        "DENY",
	"X-Content-Type-Options": "nosniff",
	"Cache-Control":          "no-store",
	// Under no-referrer, a browser would post our own forms with "Origin: null".
	"Referrer-Policy": "same-origin",
}

func (d *dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range safeguards {
		w.Header().Set(name, value)
	}
	ctx, cancel := context.WithTimeout(r.Context(), databaseWait)
	defer cancel()
	v := &visit{dashboard: d, ctx: ctx, w: w, r: r}
	name := strings.TrimPrefix(r.URL.Path, "/")
	// RequestURI still has any prefix that was stripped on the way here.
	asked, _, _ := strings.Cut(r.RequestURI, "?")
	if name == "" && asked != "" && !strings.HasSuffix(asked, "/") {
		v.redirect("./" + path.Base(asked) + "/")
	} else if !serveAsset(w, r, name) {
		if err := v.serve(name); err != nil {
			v.fail(err)
		}
	}
}

func (v *visit) serve(name string) (err error) {
	if err := v.admit(); err != nil {
		return err
	}
	method := v.r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	route, found := routes[method+" "+name]
	switch {
	case !found:
		return refusal{http.StatusNotFound, "There is no such page."}
	case route.shared && !v.caller.MayOperateShared():
		return fmt.Errorf("%w: all tenants share this, so it needs a token of the default tenant or of all tenants", access.ErrForbidden)
	}
	// A filter that was dropped in silence would select more jobs than it was meant to.
	if v.query, err = url.ParseQuery(v.r.URL.RawQuery); err != nil {
		return refusal{http.StatusBadRequest, "The address is malformed."}
	}
	select {
	case v.turns <- struct{}{}:
		defer func() { <-v.turns }()
	case <-v.ctx.Done():
		return v.ctx.Err()
	}
	if v.stats, err = v.app.Stats(v.ctx, v.caller.Scope()); err != nil {
		return err
	}
	return route.serve(v)
}

func (v *visit) admit() (err error) {
	if v.caller, err = v.cfg.Guard.AdmitPage(v.r); err != nil || v.caller.MayOperate() {
		return err
	}
	// After a 403 a browser would keep this token and never ask for another.
	if _, _, browser := v.r.BasicAuth(); browser {
		return access.ErrUnauthorized
	}
	return fmt.Errorf("%w: the dashboard needs a token with the operate role", access.ErrForbidden)
}

// redirect keeps the address relative, which http.Redirect would not.
func (v *visit) redirect(to string) {
	v.w.Header().Set("Location", to)
	v.w.WriteHeader(http.StatusSeeOther)
}

// record logs a change, so that it can be found after the incident.
func (v *visit) record(action string, details ...any) {
	v.cfg.Logger.With("action", action, "scope", v.caller.Scope(), "from", v.r.RemoteAddr).Info("an operator used the dashboard", details...)
}
