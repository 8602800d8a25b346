// Package doctor looks for what would make an installation fail or lose work. It changes nothing.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/declared"
	"github.com/onceward/onceward/internal/service"
	"github.com/onceward/onceward/internal/sqltext"
)

// Level is how much a finding matters.
type Level string

const (
	// OK was checked and is sound.
	OK Level = "ok"
	// Unseen could not be checked from here.
	Unseen Level = "unseen"
	// Warning may be intended, and deserves a look.
	Warning Level = "warning"
	// Problem stops work, or can lose it.
	Problem Level = "problem"
)

// Finding is the result of one check. Only one that is OK has no remedy.
type Finding struct {
	Level   Level  `json:"level"`
	Area    string `json:"area"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitzero"`
}

// patience bounds the talk with the database, and with the broker about each queue.
const patience = 30 * time.Second

type exam struct {
	cfg *config.Config
	// handlers is nil unless they are valid.
	handlers declared.Handlers
	findings []Finding
}

func (e *exam) add(level Level, area, remedy, format string, args ...any) {
	e.findings = append(e.findings, Finding{level, area, fmt.Sprintf(format, args...), remedy})
}

// Examine checks a config that was loaded offline, with its database and its broker.
func Examine(ctx context.Context, cfg *config.Config) []Finding {
	e := &exam{cfg: cfg}
	e.config(ctx)
	e.database(ctx)
	e.broker(ctx)
	return e.findings
}

func (e *exam) config(ctx context.Context) {
	handlers, err := declared.Compile(e.compilable())
	if err == nil {
		err = e.register(ctx, handlers)
	}
	if err == nil {
		e.handlers = handlers
	}
	if e.findings = OfConfig(errors.Join(errors.Join(e.cfg.Excused...), err)); e.findings == nil {
		e.add(OK, "config", "", "The settings and the handlers are valid.")
	}
	for i, mistake := range e.cfg.Excused {
		if errors.Is(mistake, config.ErrUnset) {
			e.findings[i].Level, e.findings[i].Remedy = Unseen, "Make sure that serve has it, or run doctor with serve's environment."
		}
	}
}

// register applies the library's own rules to the handlers. That takes an App, so it uses one on a
// scratch file, which works whatever the state of the real database.
func (e *exam) register(ctx context.Context, handlers declared.Handlers) error {
	dir, err := os.MkdirTemp("", "onceward-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	scratch, err := service.Open(ctx, &config.Config{
		Database:  config.Database{Dialect: sqltext.SQLite, Source: filepath.Join(dir, "scratch.db")},
		Namespace: e.cfg.Namespace, MaxPayload: e.cfg.MaxPayload,
	}, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer scratch.Close()
	return handlers.Register(scratch.App)
}

// compilable leaves out what an excused setting may be a part of.
func (e *exam) compilable() *config.Config {
	cfg := &config.Config{Database: e.cfg.Database}
	for _, h := range e.cfg.Handlers {
		if len(e.cfg.Excused) > 0 {
			h.Webhook, h.Consume, h.Schedules = nil, nil, nil
		}
		cfg.Handlers = append(cfg.Handlers, h)
	}
	return cfg
}

// OfConfig gives a finding for each mistake in a config.
func OfConfig(err error) (findings []Finding) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			findings = append(findings, OfConfig(err)...)
		}
	} else if err != nil {
		findings = []Finding{{Problem, "config", err.Error(), "Correct it: serve will not start until then."}}
	}
	return findings
}
