// Package engine holds every rule of Onceward, once for all databases and sources of jobs.
//
// A job is admitted (admit.go for messages, claim.go for stored jobs), run (run.go), committed in a
// group (commit.go) and only then acknowledged. An Engine submits and reads jobs; a node, which
// lives for one call of Run, works on them.
package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// Config is the settings of an Engine. The public package documents them.
type Config struct {
	Name          string
	Broker        Broker
	Logger        *slog.Logger
	MaxPayload    int
	ShutdownGrace time.Duration
	Setup         []string
	NoMigrate     bool
	OnCommit      func(Commit)
	Tracer        Tracer
}

// Engine is one application's jobs in one database.
type Engine struct {
	Config
	driver       Driver
	rig          Rig
	installation string
	names        names
	namesChecked atomic.Bool
	submissions  *committer
	watchers     watchers
	failureLog   ration
	node         atomic.Pointer[node]

	mu      sync.RWMutex
	kinds   map[string]*Kind
	inlets  map[string]*inlet
	tickers map[ID]*ticker
	mistake error
}

// New migrates the database and returns its engine.
func New(ctx context.Context, driver Driver, cfg Config) (*Engine, error) {
	if cfg.MaxPayload < 0 || cfg.ShutdownGrace < 0 {
		return nil, errors.New("MaxPayload and ShutdownGrace cannot be negative")
	}
	cfg.Name = asText(cmp.Or(cfg.Name, programName()))
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	cfg.MaxPayload = cmp.Or(cfg.MaxPayload, 1<<20)
	cfg.ShutdownGrace = cmp.Or(cfg.ShutdownGrace, 8*time.Second)
	e := &Engine{
		Config: cfg, driver: driver, rig: rigOf(ctx),
		kinds: map[string]*Kind{}, inlets: map[string]*inlet{}, tickers: map[ID]*ticker{},
	}
	e.submissions = newCommitter(context.Background(), e, e.submitted)
	if err := e.migrate(ctx); err != nil {
		return nil, err
	}
	if err := e.readNames(ctx); err != nil {
		return nil, err
	}
	if e.rig.Made != nil {
		e.rig.Made(e)
	}
	return e, nil
}

// Ping reports whether the database can take a job.
func (e *Engine) Ping(ctx context.Context) error {
	return e.unavailable(e.chore(ctx, Write, Stmt{Op: OpRetire, Args: []any{[]int64{unclaimed}}}))
}

// Mistake records an error in setting up, if there is one. Run refuses to start after it.
func (e *Engine) Mistake(err error) {
	if err != nil && e.node.Load() != nil {
		e.Logger.Error("a definition was refused", "error", errorText(err))
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.mistake = errors.Join(e.mistake, err)
}
