package onceward

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/engine"
)

// Retry makes a failed, cancelled or retrying job due now, with a fresh budget of attempts. Any other
// job, or one that is running, gives ErrState. A failed message that holds no key is routed afresh,
// and a job that had ended joins the tail of its order key.
func (a *App) Retry(ctx context.Context, id ID) (*Record, error) {
	return a.engine.Apply(ctx, engine.Retry, id, nil)
}

// RetryWith is Retry with a corrected payload. The job keeps the original, and a repeat of either is
// a duplicate.
func (a *App) RetryWith(ctx context.Context, id ID, payload []byte) (*Record, error) {
	return a.engine.Apply(ctx, engine.Retry, id, append([]byte{}, payload...))
}

// Cancel ends a pending, retrying or failed job. Any other job gives ErrState, and so does one with
// an order key while it runs. Another running handler is not interrupted, but its writes will not commit.
func (a *App) Cancel(ctx context.Context, id ID) (*Record, error) {
	return a.engine.Apply(ctx, engine.Cancel, id, nil)
}

// Bulk selects the jobs for RetryAll or CancelAll.
type Bulk struct {
	// Filter's Limit and Cursor are not used.
	Filter Filter
	// DryRun only counts the jobs.
	DryRun bool
	// Progress, if set, hears the count so far after each batch.
	Progress func(done int)
}

// RetryAll retries jobs, oldest first, and returns how many. It takes cancelled jobs only if the
// filter names that status. It commits in batches, so after an error it can be called again.
func (a *App) RetryAll(ctx context.Context, b Bulk) (int, error) {
	return a.engine.ApplyAll(ctx, engine.Retry, b.Filter, b.DryRun, b.Progress)
}

// CancelAll is Cancel for many jobs, as RetryAll is Retry. It takes the newest first.
func (a *App) CancelAll(ctx context.Context, b Bulk) (int, error) {
	return a.engine.ApplyAll(ctx, engine.Cancel, b.Filter, b.DryRun, b.Progress)
}

// Pause stops a type's jobs from starting, for every tenant and process, and across restarts. Its
// submissions and messages are still stored.
func (a *App) Pause(ctx context.Context, typ string) error { return a.engine.SetPaused(ctx, typ, true) }

// Resume undoes Pause.
func (a *App) Resume(ctx context.Context, typ string) error {
	return a.engine.SetPaused(ctx, typ, false)
}

type (
	// Stats are exact counts of jobs.
	Stats = engine.Stats
	// TypeStats counts one type's jobs.
	TypeStats = engine.TypeStats
	// ErrorGroup counts the jobs of a type that are failing for one cause.
	ErrorGroup = engine.ErrorGroup
	// Minute is what happened in one minute.
	Minute = engine.Minute
	// System is the state of what all tenants share.
	System = engine.System
	// Process is one call of Run.
	Process = engine.Process
	// Unsent is an event in the outbox.
	Unsent = engine.Unsent
)

// Stats counts a tenant's jobs, or those of AllTenants. Its cost does not grow with their number.
func (a *App) Stats(ctx context.Context, tenant string) (Stats, error) {
	return a.engine.Stats(ctx, tenant)
}

// Tenants lists, in order, those that have had a job.
func (a *App) Tenants(ctx context.Context) ([]string, error) { return a.engine.Tenants(ctx) }

// History gives the latest minutes, up to a day of them, oldest first and ending with the current one.
func (a *App) History(ctx context.Context, tenant string, span time.Duration) ([]Minute, error) {
	return a.engine.History(ctx, tenant, span)
}

// System reads the running processes, the outbox's size and how long work has been waiting.
func (a *App) System(ctx context.Context) (System, error) { return a.engine.System(ctx) }

// Outbox lists up to limit unsent events whose Seq is above after, oldest first.
func (a *App) Outbox(ctx context.Context, after int64, limit int) ([]Unsent, error) {
	return a.engine.Outbox(ctx, after, limit)
}

// Discard removes an event that the broker will never take. It may still be sent if it is on its way.
func (a *App) Discard(ctx context.Context, seq int64) error { return a.engine.Discard(ctx, seq) }
