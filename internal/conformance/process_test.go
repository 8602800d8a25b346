package conformance_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/faultnet"
	"github.com/onceward/onceward/postgres"
	"github.com/onceward/onceward/sqlite"
)

// settings are how a process differs from the usual one.
type settings struct {
	onceward.Config
	engine.Rig
	namespace string
	// On PostgreSQL: the connections that jobs can use (4 by default), a proxy, and parameters of the URL.
	conns      int
	via        *faultnet.Proxy
	parameters map[string]string
}

// process is an App with a store and connections of its own.
type process struct {
	*onceward.App
	access
	w   *world
	log *journal
	// interrupt begins the shutdown of the latest start, and stop also waits for Run to return.
	interrupt, stop func()
}

func (w *world) open(s ...settings) *process {
	w.Helper()
	p, err := w.tryOpen(append(s, settings{})[0])
	w.must(err)
	return p
}

func (w *world) tryOpen(s settings) (_ *process, err error) {
	p := &process{w: w, log: &journal{}}
	w.Cleanup(func() {
		if log := p.log.String(); w.Failed() && log != "" {
			w.Logf("a process logged:\n%.3000s", log)
		}
	})
	if p.access, err = w.connect(s); err != nil {
		return nil, err
	}
	s.Logger = slog.New(slog.NewTextHandler(p.log, nil))
	p.App, err = onceward.New(engine.WithRig(w.ctx, s.Rig), p.store, s.Config)
	return p, err
}

func (w *world) connect(s settings) (access, error) {
	namespace, address, conns := cmp.Or(s.namespace, w.namespace), w.address, cmp.Or(s.conns, 4)
	if s.via != nil {
		address = s.via.URL()
	}
	for name, value := range s.parameters {
		address = w.withParameter(address, name, value)
	}
	switch w.backend {
	case onSQLite:
		store, err := sqlite.Open(w.address, sqlite.Namespace(namespace))
		if err != nil {
			return access{}, err
		}
		w.Cleanup(func() { w.must(store.Close()) })
		return sqlAccess(store, store.DB(), store.Reader()), nil
	case onDB:
		db, err := sql.Open("pgx", address)
		if err != nil {
			return access{}, err
		}
		w.Cleanup(func() { _ = db.Close() }) // a connection that a test has cut fails to close
		db.SetMaxOpenConns(conns + 1)        // the heartbeat keeps one
		db.SetMaxIdleConns(conns + 1)
		return sqlAccess(postgres.FromDB(db, postgres.Namespace(namespace)), db, db), nil
	}
	config, err := pgxpool.ParseConfig(address)
	if err != nil {
		return access{}, err
	}
	config.MaxConns = int32(conns)
	pool, err := pgxpool.NewWithConfig(w.ctx, config)
	if err != nil {
		return access{}, err
	}
	w.Cleanup(pool.Close)
	return poolAccess(postgres.FromPool(pool, postgres.Namespace(namespace)), pool), nil
}

// start runs the App until stop or the end of the test.
func (p *process) start(roles ...onceward.Role) {
	p.w.Helper()
	p.w.must(p.Check())
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- p.Run(ctx, roles...) }()
	p.interrupt = cancel
	p.stop = sync.OnceFunc(func() {
		cancel()
		select {
		case err := <-ended:
			p.w.wantError(err, nil)
		case <-time.After(patience):
			p.w.Error("Run did not return")
		}
	})
	p.w.Cleanup(p.stop)
}

func (p *process) get(id onceward.ID) *onceward.Record {
	p.w.Helper()
	record, err := p.Get(p.w.ctx, id)
	p.w.must(err)
	return record
}

// wait returns a job once it has ended.
func (p *process) wait(id onceward.ID) *onceward.Record {
	p.w.Helper()
	record, err := p.Wait(p.w.ctx, id)
	if err != nil {
		p.w.Fatalf("%v; the job was last %+v", err, record)
	}
	return record
}

// ends waits for a job, and checks how it ended.
func (p *process) ends(id onceward.ID, status onceward.Status, attempts int) *onceward.Record {
	p.w.Helper()
	r := p.wait(id)
	if r.Status != status || r.Attempts != attempts {
		p.w.Errorf("job %q is %s after %d attempts, want %s after %d; failures: %.600s", r.Key, r.Status, r.Attempts, status, attempts, fmt.Sprint(r.Failures))
	}
	return r
}

// completes checks that each job completes at its first attempt.
func (p *process) completes(ids ...onceward.ID) {
	p.w.Helper()
	for _, id := range ids {
		p.ends(id, onceward.Completed, 1)
	}
}

// journal is a log that can be read while it is written.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(line)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}
