// Package service goes from a loaded config to an open store, broker and App, and serves them.
package service

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/declared"
	"github.com/onceward/onceward/rabbitmq"
)

// Service is an App with the config's handlers, and what it stands on.
type Service struct {
	App      *onceward.App
	Store    *Store
	Handlers declared.Handlers
	// Broker is nil if the config names none.
	Broker *rabbitmq.Broker
}

// Open checks the handlers, migrates the database and runs the setup statements. It tries the
// database once, and does not contact the broker. Passing says whether a failure may clear by itself.
func Open(ctx context.Context, cfg *config.Config, log *slog.Logger) (*Service, error) {
	return openWith(ctx, cfg, onceward.Config{Logger: log})
}

func openWith(ctx context.Context, cfg *config.Config, settings onceward.Config) (_ *Service, err error) {
	s := &Service{}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if s.Handlers, err = declared.Compile(cfg); err != nil {
		return nil, err
	}
	settings.Setup, settings.NoMigrate, settings.ShutdownGrace = cfg.Setup, cfg.NoMigrate, cfg.ShutdownGrace
	if len(cfg.Brokers) > 0 {
		if s.Broker, err = rabbitmq.New(rabbitmq.Config{URLs: cfg.Brokers, TLS: cfg.BrokerTLS, Logger: settings.Logger}); err != nil {
			return nil, err
		}
		settings.Broker = s.Broker
	}
	if err = s.connect(ctx, cfg, settings); err != nil {
		return nil, err
	}
	if err = s.Handlers.Register(s.App); err != nil {
		return nil, err
	}
	return s, nil
}

// connect opens the store and the App. After a failure, s must still be closed.
func (s *Service) connect(ctx context.Context, cfg *config.Config, settings onceward.Config) (err error) {
	if s.Store, err = openStore(cfg.Database, cfg.Namespace); err != nil {
		return err
	}
	settings.Name, settings.MaxPayload = cfg.Name, cfg.MaxPayload
	if s.App, err = onceward.New(ctx, s.Store, settings); err != nil {
		return fmt.Errorf("opening the database: %w", err)
	}
	return nil
}

// Close releases the connections. Call it after App.Run has returned.
func (s *Service) Close() {
	if s.Broker != nil {
		_ = s.Broker.Close() // never fails
	}
	if s.Store != nil {
		s.Store.Close()
	}
}
