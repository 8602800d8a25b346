package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/metrics"
	"github.com/onceward/onceward/tracing"
)

// drainWait outlasts a request's wait for the database.
const drainWait = 10 * time.Second

// Server is one process of "onceward serve".
type Server struct {
	Config *config.Config
	Roles  Roles
	Log    *slog.Logger
	// Traces is nil if none are wanted.
	Traces trace.TracerProvider
	// Ready is called once the database is open, with the URL at which the process listens.
	Ready func(url string, s *Service)
}

// Run serves until ctx ends, then drains and returns nil. It listens from the start, so that the
// health routes answer while it waits for the database.
func (s Server) Run(ctx context.Context) error {
	if err := s.Roles.checkBroker(s.Config, s.Log); err != nil {
		return err
	}
	listener, url, err := s.listen(ctx)
	if err != nil {
		return err
	}
	meters := metrics.New(s.Config.Types()...)
	settings := onceward.Config{Logger: s.Log, OnCommit: meters.OnCommit}
	if s.Traces != nil {
		settings.Tracer = tracing.New(s.Traces)
	}

	tasks, ctx := errgroup.WithContext(ctx)
	door := newDoor(ctx)
	tasks.Go(func() error { return s.serveHTTP(ctx, listener, door) })
	var service *Service
	tasks.Go(func() (err error) {
		if service, err = s.open(ctx, settings); service == nil {
			return err
		}
		door.open(s.routes(ctx, service.App, meters))
		s.Log.Info("ready", "api", s.Roles.API, "worker", s.Roles.Worker, "dispatcher", s.Roles.Dispatcher, "handlers", len(service.Handlers))
		s.Ready(url, service)
		if roles := s.Roles.ofApp(); roles != nil {
			return service.App.Run(ctx, roles...)
		}
		return nil
	})
	err = tasks.Wait()
	if service != nil {
		service.Close()
		s.Log.Info("stopped")
	}
	return err
}

func (s Server) listen(ctx context.Context) (_ net.Listener, url string, _ error) {
	listener, err := new(net.ListenConfig).Listen(context.WithoutCancel(ctx), "tcp", s.Config.Listen)
	if err != nil {
		return nil, "", fmt.Errorf("%w (choose another address with --listen)", err)
	}
	url = "https://" + listener.Addr().String()
	if s.Config.TLS == nil {
		url = "http://" + listener.Addr().String()
		if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
			s.Log.Warn("tokens and payloads cross the network unencrypted: set tls in the config, or put a proxy with TLS in front")
		}
	}
	s.Log.Info("listening", "url", url)
	return listener, url, nil
}

// open tries for as long as the trouble may pass. If ctx ends first, it returns nil and no error.
func (s Server) open(ctx context.Context, settings onceward.Config) (*Service, error) {
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 3*time.Second) {
		service, err := openWith(ctx, s.Config, settings)
		switch {
		case err == nil:
			return service, nil
		case ctx.Err() != nil:
			return nil, nil
		case !Passing(err):
			return nil, err
		}
		s.Log.Warn("waiting for the database", "error", err)
		select {
		case <-ctx.Done():
			return nil, nil
		case <-time.After(pause):
		}
	}
}

func (s Server) serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		TLSConfig:         s.Config.TLS.Clone(),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() {
		if s.Config.TLS == nil {
			failed <- server.Serve(listener)
		} else {
			failed <- server.ServeTLS(listener, "", "")
		}
	}()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.Background(), drainWait)
	defer cancel()
	if server.Shutdown(drain) != nil {
		s.Log.Warn("closing the connections of requests that did not finish")
		_ = server.Close() // its only error is the listener's, which is closed
	}
	return nil
}
