package service

import (
	"context"
	"net/http"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/dashboard"
	"github.com/onceward/onceward/httpapi"
	"github.com/onceward/onceward/metrics"
	"github.com/onceward/onceward/tracing"
)

func (s Server) routes(ctx context.Context, app *onceward.App, meters *metrics.Metrics) http.Handler {
	guard, mux := s.Config.Guard, http.NewServeMux()
	mux.Handle("/metrics", httpapi.Shared(guard, meters.Handler(app)))
	if !s.Roles.API {
		mux.Handle("/", httpapi.Health(app.Ping))
		return mux
	}
	api := httpapi.New(app, httpapi.Config{Guard: guard, Types: s.Config.Types(), Logger: s.Log})
	context.AfterFunc(ctx, api.Drain)
	for _, path := range []string{"/healthz", "/readyz", "/openapi.json"} {
		mux.Handle(path, api)
	}
	if s.Traces == nil {
		mux.Handle("/api/", api)
	} else {
		mux.Handle("/api/", tracing.Middleware(s.Traces, api))
	}
	mux.Handle("/", dashboard.New(app, dashboard.Config{Guard: guard, Types: s.typeInfo(), Logger: s.Log}))
	return mux
}

func (s Server) typeInfo() map[string]dashboard.TypeInfo {
	types := map[string]dashboard.TypeInfo{}
	for _, h := range s.Config.Handlers {
		info := dashboard.TypeInfo{MaxRunning: h.MaxRunning, Rate: h.Rate, Per: h.RatePer}
		for _, declared := range h.Schedules {
			info.Schedules = append(info.Schedules, declared.Schedule)
		}
		types[h.Name] = info
	}
	return types
}
