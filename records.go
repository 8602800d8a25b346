package onceward

import (
	"context"

	"github.com/onceward/onceward/internal/engine"
)

type (
	// ID identifies a job. It depends only on the tenant, type and key, and its text is a UUID.
	ID = engine.ID
	// Record is a job as the database has it.
	Record = engine.Record
	// Failure is one reason why a job failed.
	Failure = engine.Failure
	// Filter selects the jobs to list.
	Filter = engine.Filter
	// Page is some jobs, newest first.
	Page = engine.Page
	// Status is where a job stands.
	Status = engine.Status
)

const (
	// Pending jobs are waiting or running, and have not failed.
	Pending Status = engine.Pending
	// Retrying jobs have failed, and will run again.
	Retrying Status = engine.Retrying
	// Completed jobs have committed their writes.
	Completed Status = engine.Completed
	// Failed jobs have written nothing, and stay until someone retries them.
	Failed Status = engine.Failed
	// Cancelled jobs have written nothing, and still hold their keys.
	Cancelled Status = engine.Cancelled
)

// AllTenants stands for every tenant in a query. No job can have it as its own.
const AllTenants = engine.AllTenants

// ParseID reads the text of an ID.
func ParseID(s string) (ID, error) { return engine.ParseID(s) }

// Get reads a job, or fails with ErrNotFound.
func (a *App) Get(ctx context.Context, id ID) (*Record, error) { return a.engine.Get(ctx, id) }

// List reads a page of jobs.
func (a *App) List(ctx context.Context, f Filter) (Page, error) { return a.engine.List(ctx, f) }

// Wait returns a job once it is completed, failed or cancelled. If ctx ends first, it returns ctx's
// error, with the job as it last saw it or nil.
func (a *App) Wait(ctx context.Context, id ID) (*Record, error) { return a.engine.Wait(ctx, id) }

// Holder reads the job that holds an order key, or fails with ErrNotFound.
func (a *App) Holder(ctx context.Context, tenant, orderKey string) (*Record, error) {
	return a.engine.Holder(ctx, tenant, orderKey)
}
