package httpapi

import (
	"context"
	"net/http"
	"time"

	"golang.org/x/sync/singleflight"
)

const readyWait = 3 * time.Second

// Health serves only /healthz and /readyz, for a process with no API. ready is usually App.Ping.
// The two routes tell nothing about jobs, so they answer under any host name and under overload.
func Health(ready func(context.Context) error) http.Handler {
	alive := func(c *call) error {
		write(c.w, http.StatusOK, "application/json", []byte(`{"status":"ok"}`+"\n"))
		return nil
	}
	// Probes that overlap share one check, so a flood of them takes one connection.
	var checks singleflight.Group
	check := func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), readyWait)
		defer cancel()
		return nil, ready(ctx)
	}
	routes := map[string]methods{
		"/healthz": {http.MethodGet: alive},
		"/readyz": {http.MethodGet: func(c *call) error {
			if _, err, _ := checks.Do("", check); err != nil {
				return refuse(http.StatusServiceUnavailable, "the database cannot take a job")
			}
			return alive(c)
		}},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if route := routes[r.URL.Path]; route == nil {
			Error(w, refuse(http.StatusNotFound, "this process has no route %.200q", r.URL.Path))
		} else if err := route.serve(&call{w: w, r: r}); err != nil {
			Error(w, err)
		}
	})
}
