package service

import (
	"context"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/httpapi"
)

// startWait is how long a request waits for a process that has just begun to listen.
const startWait = 5 * time.Second

// door stands in for the routes until the database is open.
type door struct {
	closing <-chan struct{}
	opened  chan struct{}
	routes  http.Handler
	health  http.Handler
}

func newDoor(ctx context.Context) *door {
	return &door{
		closing: ctx.Done(), opened: make(chan struct{}),
		health: httpapi.Health(func(context.Context) error { return onceward.ErrUnavailable }),
	}
}

func (d *door) open(routes http.Handler) {
	d.routes = routes
	close(d.opened)
}

func (d *door) isOpen() bool {
	select {
	case <-d.opened:
		return true
	default:
		return false
	}
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	probe := r.URL.Path == "/healthz" || r.URL.Path == "/readyz"
	if !probe && !d.isOpen() {
		select {
		case <-d.opened:
		case <-d.closing:
		case <-time.After(startWait):
		}
	}
	switch {
	case d.isOpen():
		d.routes.ServeHTTP(w, r)
	case probe:
		d.health.ServeHTTP(w, r)
	default:
		httpapi.Error(w, onceward.ErrUnavailable)
	}
}
