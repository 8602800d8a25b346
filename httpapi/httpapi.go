// Package httpapi serves an App's jobs over HTTP: submit, get, list, retry, cancel and pause under
// /api/v1, with /healthz, /readyz and /openapi.json, which describes them all.
//
// Without tokens in Config.Guard it authenticates nobody: serve it on loopback, or behind
// authentication of your own. To mount it under a prefix, use http.StripPrefix.
package httpapi

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/access"
)

// databaseWait is how long a request waits for the database before it is answered with 503.
const databaseWait = 8 * time.Second

//go:embed openapi.json
var openAPI []byte

// Config holds an API's settings. The zero value is a sound choice on loopback.
type Config struct {
	// Guard decides who is admitted, and to which tenant.
	Guard access.Guard
	// Types are job types that can be paused before they have had a job. Any other name is taken
	// for a misspelling.
	Types []string
	// MaxRequests limits the requests in flight, and MaxBytes the bodies and jobs that they hold. Beyond
	// either, the answer is 503. The defaults are 4,096 and 128 MiB.
	MaxRequests, MaxBytes int
	// MaxWait caps "Prefer: wait". The default is a minute.
	MaxWait time.Duration
	// Logger hears what operators change, and the causes that answers leave out. The default is slog.Default().
	Logger *slog.Logger
}

// API is an http.Handler.
type API struct {
	app *onceward.App
	cfg Config
	mux *http.ServeMux

	requests, bytes atomic.Int64
	lastWarning     atomic.Int64

	serving context.Context
	drain   context.CancelFunc
}

// New returns the API of an App, which need not be running.
func New(app *onceward.App, cfg Config) *API {
	cfg.MaxRequests = cmp.Or(cfg.MaxRequests, 4096)
	cfg.MaxBytes = cmp.Or(cfg.MaxBytes, 128<<20)
	cfg.MaxWait = cmp.Or(cfg.MaxWait, time.Minute)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	a := &API{app: app, cfg: cfg, mux: http.NewServeMux()}
	a.serving, a.drain = context.WithCancel(context.Background())
	a.route("/api/v1/jobs", methods{http.MethodGet: forOperators(a.list), http.MethodPost: a.submit})
	a.route("/api/v1/jobs/{id}", methods{http.MethodGet: a.get})
	a.route("/api/v1/jobs/{id}/retry", methods{http.MethodPost: forOperators(a.retry)})
	a.route("/api/v1/jobs/{id}/cancel", methods{http.MethodPost: forOperators(a.cancel)})
	a.route("/api/v1/holder", methods{http.MethodGet: forOperators(a.holder)})
	a.route("/api/v1/types", methods{http.MethodGet: forOperators(a.types)})
	a.route("/api/v1/types/{type}/pause", methods{http.MethodPost: a.setPaused(true)})
	a.route("/api/v1/types/{type}/resume", methods{http.MethodPost: a.setPaused(false)})
	a.route("/openapi.json", methods{http.MethodGet: func(c *call) error {
		write(c.w, http.StatusOK, "application/json", openAPI)
		return nil
	}})
	a.mux.Handle("/", Health(app.Ping))
	return a
}

// ServeHTTP implements http.Handler.
func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.mux.ServeHTTP(w, r) }

// Drain answers the requests that "Prefer: wait" is holding, and holds no more. Pass it to
// http.Server.RegisterOnShutdown.
func (a *API) Drain() { a.drain() }

// call is one request that has been let in.
type call struct {
	w      http.ResponseWriter
	r      *http.Request
	caller access.Caller
	// share is the request's part of Config.MaxBytes.
	share share
}

// database returns the context for the request's work on the database.
func (c *call) database() (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.r.Context(), databaseWait)
}

// methods are the handlers of one path.
type methods map[string]func(*call) error

func (m methods) serve(c *call) error {
	method := c.r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	if handle := m[method]; handle != nil {
		return handle(c)
	}
	allowed := strings.Join(slices.Sorted(maps.Keys(m)), ", ")
	c.w.Header().Set("Allow", allowed)
	return refuse(http.StatusMethodNotAllowed, "this path takes only %s", allowed)
}

func (a *API) route(pattern string, m methods) {
	a.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := a.serve(w, r, m); err != nil {
			a.log(r, err)
			Error(w, err)
		}
	})
}

func (a *API) serve(w http.ResponseWriter, r *http.Request, m methods) error {
	caller, err := a.cfg.Guard.Admit(r)
	if err != nil {
		return err
	}
	defer a.requests.Add(-1)
	if a.requests.Add(1) > int64(a.cfg.MaxRequests) {
		return errOverloaded
	}
	c := &call{w: w, r: r, caller: caller, share: share{total: &a.bytes, limit: int64(a.cfg.MaxBytes)}}
	defer c.share.release()
	return m.serve(c)
}

// log records what the client is not told. An outage fails every request, so it is noted sparingly.
func (a *API) log(r *http.Request, err error) {
	switch status := problemOf(err).Status; {
	case status < 500, errors.Is(err, context.Canceled):
	case status == http.StatusServiceUnavailable:
		now, last := time.Now().Unix(), a.lastWarning.Load()
		if now-last >= 10 && a.lastWarning.CompareAndSwap(last, now) {
			a.cfg.Logger.Warn("answering requests with 503", "error", err)
		}
	default:
		a.cfg.Logger.Error("a request failed", "method", r.Method, "route", r.Pattern, "error", err)
	}
}

// record logs a change, so that it can be found after the incident.
func (a *API) record(c *call, action string, details ...any) {
	a.cfg.Logger.With("action", action, "scope", c.caller.Scope(), "from", c.r.RemoteAddr).Info("an operator used the API", details...)
}
