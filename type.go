package onceward

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/jsondoc"
)

// Type is a job type whose payload is a T. A T of []byte is the body itself. Any other is JSON, by
// the rules of encoding/json, unless the type has a Codec.
type Type[T any] struct {
	app    *App
	name   string
	decode func([]byte) (T, error)
	encode func(T) ([]byte, error)
}

// Handle adds a job type and its handler to an App that is not yet running. The name is part of
// every job's identity, so change it only with Formerly. Mistakes are reported by App.Check and App.Run.
//
// The handler runs with no transaction open. It ends the job by returning nil, or spends an attempt
// by returning an error, panicking or running out of time. See also Permanent, RetryAfter and Snooze.
func Handle[T any](app *App, name string, handler func(context.Context, *Job[T]) error, options ...Option) *Type[T] {
	t := &Type[T]{app: app, name: name, decode: decode[T], encode: encode[T]}
	kind := &engine.Kind{Name: name}
	if handler != nil {
		kind.Handler = func(ctx context.Context, r *engine.Run) error {
			payload, err := t.decode(r.Payload)
			if err != nil {
				return Permanent(fmt.Errorf("cannot decode the payload: %w", err))
			}
			return handler(ctx, &Job[T]{
				ID: r.ID, Tenant: r.Tenant, Type: r.Type, Key: r.Key, Attempt: r.Attempt,
				Payload: payload, Body: r.Payload, Message: r.Message, run: r,
			})
		}
	}
	for _, option := range options {
		if err := option.apply(kind); err != nil {
			app.engine.Mistake(fmt.Errorf("job type %q: %w", name, err))
			return t
		}
	}
	app.engine.Mistake(app.engine.Define(kind))
	return t
}

// Declare adds a job type that this App submits and another process handles.
func Declare[T any](app *App, name string, options ...Option) *Type[T] {
	return Handle[T](app, name, nil, options...)
}

// Codec replaces JSON as the payload's format. Call it before the type is used. A body that cannot
// be decoded fails its job at once. encode may be nil for a type that is only consumed.
func (t *Type[T]) Codec(decode func([]byte) (T, error), encode func(T) ([]byte, error)) *Type[T] {
	if encode == nil {
		encode = func(T) ([]byte, error) { return nil, errors.New("the type's Codec has no encoder") }
	}
	t.decode, t.encode = decode, encode
	return t
}

// ID returns the id that a job of this type has, or would have, under a tenant and key.
func (t *Type[T]) ID(tenant, key string) ID { return t.app.engine.JobID(tenant, t.name, key) }

// Option is a setting of a job type. Zero leaves a setting at its default.
type Option struct{ apply func(*engine.Kind) error }

func option(set func(*engine.Kind)) Option {
	return Option{func(k *engine.Kind) error { set(k); return nil }}
}

// MaxAttempts is how many failures make a job failed. The default is 20.
func MaxAttempts(n int) Option { return option(func(k *engine.Kind) { k.MaxAttempts = n }) }

// Backoff is the delay after the first failure. It doubles with each further one, with jitter, up to
// an hour. The default is a second.
func Backoff(d time.Duration) Option { return option(func(k *engine.Kind) { k.Backoff = d }) }

// Timeout limits a run. When it passes, the handler's context is cancelled and nothing that the run
// has queued or written can commit. The default is a minute.
func Timeout(d time.Duration) Option { return option(func(k *engine.Kind) { k.Timeout = d }) }

// Concurrency limits the handlers of this type that run at once in one process. The default is 512.
func Concurrency(n int) Option { return option(func(k *engine.Kind) { k.Concurrency = n }) }

// MaxRunning limits the jobs of this type that run at once, in all processes together. Every process
// that handles the type must be given the same limit.
func MaxRunning(n int) Option { return option(func(k *engine.Kind) { k.MaxRunning = n }) }

// Rate starts at most n runs of this type in any period, in all processes together. They are evenly
// spaced, and up to 5% below the rate so that no period holds more.
func Rate(n int, per time.Duration) Option {
	return option(func(k *engine.Kind) { k.Rate, k.RatePer = n, per })
}

// KeepPayloads removes the payload and result of a completed or cancelled job d after it ends. By
// default they stay for ever.
func KeepPayloads(d time.Duration) Option { return option(func(k *engine.Kind) { k.KeepPayloads = d }) }

// KeepKeys removes a completed or cancelled job d after it ends. Its key is then new again, and a late
// duplicate would be applied, so a message whose timestamp is older than d is kept as failed. d must
// be longer than the type's retries can last. By default keys stay for ever.
func KeepKeys(d time.Duration) Option { return option(func(k *engine.Kind) { k.KeepKeys = d }) }

// KeepMessages stores the body of a message that succeeds at once, which by default leaves only its
// key. It needs KeepPayloads or KeepKeys.
func KeepMessages() Option { return option(func(k *engine.Kind) { k.KeepMessages = true }) }

// RetryFor fails a job rather than start a run more than d after its first. Set it below the time
// for which an external receiver remembers keys. By default only MaxAttempts ends the retries.
func RetryFor(d time.Duration) Option { return option(func(k *engine.Kind) { k.RetryFor = d }) }

// OnFailure names a job type to submit, in the same commit, when a job of this type becomes failed.
// That job has the same tenant and payload, and the failed job's id as its key.
func OnFailure(name string) Option { return option(func(k *engine.Kind) { k.OnFailure = name }) }

// Formerly renames a type. Its keys, its jobs' ids, its waiting jobs and its pause carry over, also
// while processes with the old name still run, and submissions under the old name are still taken.
// Counts, lists and Concurrency go by name. The database remembers the rename once an App has run with
// it in the Work role, and the old name is never free again.
func Formerly(name string) Option { return option(func(k *engine.Kind) { k.Formerly = name }) }

// UnrelatedTo says that a new type is none of these old ones renamed. Without it or Formerly, a new
// type is refused if the same program or queue last had a type with completed jobs that the App now lacks.
func UnrelatedTo(names ...string) Option {
	return option(func(k *engine.Kind) { k.UnrelatedTo = names })
}

// Validate checks each payload. A submission that it refuses gives ErrRejected and is not stored; a
// message that it refuses fails at once.
func Validate(check func(body []byte) error) Option {
	return option(func(k *engine.Kind) { k.Validate = check })
}

// Compare names, by JSON Pointer, the parts of a payload that must match for a repeated key to be the
// same job. Use it for envelopes that change between sends. By default everything must match.
func Compare(pointers ...string) Option {
	return Option{func(k *engine.Kind) error {
		for _, text := range pointers {
			pointer, err := jsondoc.ParsePointer(text)
			if err != nil {
				return err
			}
			k.Compare = append(k.Compare, pointer)
		}
		return nil
	}}
}
