package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/declared"
	"github.com/onceward/onceward/internal/sqltext"
)

// ErrNoFile is a SQLite file that has yet to be created.
var ErrNoFile = errors.New("there is no database file")

// Exists fails with ErrNoFile for a SQLite file that opening would create.
func Exists(db config.Database) error {
	if db.Dialect != sqltext.SQLite {
		return nil
	}
	_, err := os.Stat(db.Source)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf(`%w %s: check the path, or create it with "onceward migrate"`, ErrNoFile, db.Source)
	}
	return err
}

// Attach opens the database as it is, for an operator: it creates nothing, runs no setup statement
// and has no broker. The App has no job types, so a broken handler cannot get in the way.
func Attach(ctx context.Context, cfg *config.Config) (*Service, error) {
	if err := Exists(cfg.Database); err != nil {
		return nil, err
	}
	return openBare(ctx, cfg, onceward.Config{NoMigrate: true})
}

// Migrate creates or updates the tables, and runs the setup statements.
func Migrate(ctx context.Context, cfg *config.Config) error {
	s, err := openBare(ctx, cfg, onceward.Config{Setup: cfg.Setup})
	if err == nil {
		s.Close()
	}
	return err
}

// Migrations returns the scripts that the database has yet to run. It creates nothing.
func Migrations(ctx context.Context, cfg *config.Config) ([]string, error) {
	if err := Exists(cfg.Database); err != nil {
		return nil, err
	}
	store, err := openStore(cfg.Database, cfg.Namespace)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	return onceward.Migrations(ctx, store)
}

// Connect makes one connection to PostgreSQL, with the settings that a store's would have.
func Connect(ctx context.Context, db config.Database) (*pgx.Conn, error) {
	settings, err := poolConfig(db)
	if err != nil {
		return nil, err
	}
	return pgx.ConnectConfig(ctx, settings.ConnConfig)
}

func openBare(ctx context.Context, cfg *config.Config, settings onceward.Config) (*Service, error) {
	s := &Service{}
	settings.Logger = slog.New(slog.DiscardHandler)
	if err := s.connect(ctx, cfg, settings); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Admit lets an attached App check and compare the payloads of a type as serve would. It leaves out
// what the handler does, so the App must not be run. A type that the config lacks stays unknown.
func (s *Service) Admit(cfg *config.Config, typ string) error {
	wanted := cfg.Handler(typ)
	// The others are named too, or a new type would seem to have taken their place.
	outline := config.Config{Database: cfg.Database}
	for _, h := range cfg.Handlers {
		bare := config.Handler{At: h.At, Name: h.Name, Formerly: h.Formerly, UnrelatedTo: h.UnrelatedTo}
		if wanted != nil && h.Name == wanted.Name {
			bare.Schema, bare.Compare = h.Schema, h.Compare
		}
		outline.Handlers = append(outline.Handlers, bare)
	}
	handlers, err := declared.Compile(&outline)
	if err != nil {
		return err
	}
	return handlers.Register(s.App)
}
