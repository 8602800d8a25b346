package onceward

import (
	"context"
	"log/slog"
	"time"

	"github.com/onceward/onceward/internal/engine"
)

// Store is a database, from package postgres or sqlite.
type Store interface {
	// Driver is for this module's own use.
	Driver() engine.Driver
}

// Broker is a message broker, from package rabbitmq.
type Broker = engine.Broker

// Tx is a transaction of the caller's own, from a store's Join method.
type Tx = engine.Runner

// Config holds an App's settings. The zero value is a sound choice.
type Config struct {
	// Name tells this program from others that share the database, so that a renamed job type is
	// noticed. The default is the path of its main package.
	Name string
	// Broker is needed to consume queues and to send events. Without one, events wait in the outbox
	// for a process that has one.
	Broker Broker
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// MaxPayload limits a submitted payload, in bytes. The default is 1 MiB.
	MaxPayload int
	// ShutdownGrace is how long running jobs may take to finish once Run's context ends. The default
	// is 8 seconds.
	ShutdownGrace time.Duration
	// Setup is SQL that New runs after its own migrations and under the same lock, so that processes
	// which start together can each say CREATE TABLE IF NOT EXISTS.
	Setup []string
	// NoMigrate makes New check the schema and change nothing, for a role with no right to. Setup is not run.
	NoMigrate bool
	// OnCommit, if set, hears of each commit of jobs. It must be quick and safe for concurrent use.
	OnCommit func(Commit)
	// Tracer, if set, follows jobs from their submission, through events, to their commit.
	Tracer Tracer
}

type (
	// Commit describes one transaction, for metrics.
	Commit = engine.Commit
	// Observation is what a commit did with one job.
	Observation = engine.Observation
	// Tracer follows jobs with W3C trace context.
	Tracer = engine.Tracer
	// Span is a run that is about to start.
	Span = engine.Span
)

// App is an application's jobs. It is safe for concurrent use, and any number of Apps in any number
// of processes can share a database.
type App struct {
	engine *engine.Engine
}

// New creates or migrates Onceward's tables. The App can submit and read jobs at once.
func New(ctx context.Context, store Store, cfg Config) (*App, error) {
	e, err := engine.New(ctx, store.Driver(), engine.Config(cfg))
	if err != nil {
		return nil, err
	}
	return &App{engine: e}, nil
}

// Migrations returns the SQL scripts that New would run, for someone else to apply, each in a transaction.
func Migrations(ctx context.Context, store Store) ([]string, error) {
	return engine.Migrations(ctx, store.Driver())
}

// Role is a part of the work that Run can take on.
type Role = engine.Role

const (
	// Work runs handlers, consumes queues and takes in what SQL has submitted.
	Work Role = engine.Work
	// Dispatch sends events and notifications of due jobs to the broker.
	Dispatch Role = engine.Dispatch
)

// Run takes on the roles, or all of them if none is named, until ctx ends. It then lets running jobs
// finish, gives back the rest with no attempt spent, and returns nil. It rides out any outage: its
// only errors are mistakes in setting up, which it returns at once, and a type that was renamed after New.
func (a *App) Run(ctx context.Context, roles ...Role) error {
	var all Role
	for _, role := range roles {
		all |= role
	}
	if all == 0 {
		all = Work | Dispatch
	}
	return a.engine.Run(ctx, all)
}

// Check returns the mistakes in setting up job types and queues that would stop Run.
func (a *App) Check() error { return a.engine.Check() }

// Ping returns nil if the database can take a job.
func (a *App) Ping(ctx context.Context) error { return a.engine.Ping(ctx) }

// MaxPayload is the limit on a submitted payload, in bytes.
func (a *App) MaxPayload() int { return a.engine.MaxPayload }

// Submission is a job of any type that the App has, with its payload as bytes.
type Submission struct {
	Tenant, Type, Key string
	Payload           []byte
	// RunAt is the earliest time to run the job. The zero time is now.
	RunAt time.Time
	// OrderKey and Priority are as in Item.
	OrderKey string
	Priority int
}

// Receipt is the answer to a submission.
type Receipt = engine.Receipt

// Submit stores a job and returns once that is durable. If the job is there already, with the same
// payload, the receipt is not New; with another payload the error is ErrConflict. After
// ErrUnavailable or the end of ctx the job may or may not be stored, and it is safe to submit again.
func (a *App) Submit(ctx context.Context, s Submission) (Receipt, error) {
	return only(a.SubmitAll(ctx, s))
}

// SubmitAll is Submit for many jobs, with the results of Type.SubmitAll.
func (a *App) SubmitAll(ctx context.Context, submissions ...Submission) ([]Receipt, error) {
	subs := make([]engine.Submission, len(submissions))
	for i, s := range submissions {
		subs[i] = engine.Submission{
			Tenant: s.Tenant, Type: s.Type, Key: s.Key, Payload: append([]byte{}, s.Payload...),
			RunAt: s.RunAt, OrderKey: s.OrderKey, Priority: s.Priority,
		}
	}
	return firstError(a.engine.Submit(ctx, subs))
}

// ImportKeys records keys that were applied before Onceward, as completed jobs with no payload. Any
// later message or submission with one of them is a duplicate, whatever its payload. A key whose job
// exists and has not completed gives ErrState, since that job could still be applied. The results are
// those of Type.SubmitAll, but after a database error there are no receipts. It is safe to repeat.
func (a *App) ImportKeys(ctx context.Context, typ, tenant string, keys []string) ([]Receipt, error) {
	return firstError(a.engine.Import(ctx, typ, tenant, keys))
}

func only(receipts []Receipt, err error) (Receipt, error) {
	if receipts == nil {
		return Receipt{}, err
	}
	return receipts[0], err
}

// Event is a message to publish through the outbox.
type Event = engine.Event

// PublishTx adds events to the outbox in the caller's transaction. They are sent, at least once, if
// it commits. After a database error or the end of ctx, the caller must roll back.
func (a *App) PublishTx(ctx context.Context, tx Tx, events ...Event) error {
	return a.engine.PublishIn(ctx, tx, events)
}
