package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/onceward/onceward/internal/jsondoc"
)

// Kind is a job type. The public package documents its settings.
type Kind struct {
	Name string
	// Handler is nil for a type that this process only submits.
	Handler                func(context.Context, *Run) error
	MaxAttempts            int
	Backoff                time.Duration
	Timeout                time.Duration
	RetryFor               time.Duration
	Concurrency            int
	MaxRunning             int
	Rate                   int
	RatePer                time.Duration
	KeepKeys, KeepPayloads time.Duration
	KeepMessages           bool
	OnFailure              string
	Compare                []jsondoc.Pointer
	Validate               func(payload []byte) error
	Formerly               string
	UnrelatedTo            []string

	// first is the name from which ids are derived. names are all that it has had, the present one first.
	first  string
	names  []string
	policy *policy
}

var typeName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.:/-]*$`)

func checkTypeName(name string) error {
	if len(name) > 150 || !typeName.MatchString(name) {
		return fmt.Errorf("%w: %.160q cannot name a job type: use up to 150 bytes of letters, digits and _ . : / -", ErrInvalid, name)
	}
	return nil
}

// Define adds a job type.
func (e *Engine) Define(k *Kind) error {
	k.withDefaults()
	if err := cmp.Or(checkTypeName(k.Name), checkTypeName(cmp.Or(k.Formerly, k.Name))); err != nil {
		return err
	}
	if min(k.MaxAttempts, k.Concurrency, k.MaxRunning, k.Rate) < 0 || min(k.Backoff, k.Timeout, k.RetryFor, k.KeepKeys, k.KeepPayloads) < 0 {
		return fmt.Errorf("job type %q has a negative setting", k.Name)
	}
	if k.Rate > 0 && k.RatePer <= 0 {
		return fmt.Errorf("job type %q has a rate with no period", k.Name)
	}
	if err := k.checkRetention(); err != nil {
		return err
	}
	lineage, err := e.names.lineage(k)
	if err != nil {
		return err
	}
	return e.amend(func() error {
		for _, named := range lineage {
			switch other := e.kinds[named.Name]; {
			case other == nil:
			case len(lineage) > 1 || other.first != other.Name || other.Formerly != "":
				return fmt.Errorf("job type %q is defined beside another name for it: a renamed type stands for its old names too", k.Name)
			default:
				return fmt.Errorf("job type %q is defined twice", k.Name)
			}
		}
		for _, named := range lineage {
			e.kinds[named.Name] = named
		}
		return nil
	})
}

// amend changes the definitions, which a running node reads without a lock.
func (e *Engine) amend(change func() error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.node.Load() != nil {
		return errors.New("job types and queues must be set up before Run")
	}
	e.namesChecked.Store(false)
	return change()
}

// forever stands for any longer duration, so that sums of a few cannot overflow.
const forever = 50 * 365 * 24 * time.Hour

func (k *Kind) withDefaults() *Kind {
	k.first, k.policy = k.Name, &policy{}
	k.MaxAttempts = cmp.Or(k.MaxAttempts, 20)
	k.Backoff = min(cmp.Or(k.Backoff, time.Second), forever)
	k.Timeout = min(cmp.Or(k.Timeout, time.Minute), forever)
	k.RetryFor, k.RatePer = min(k.RetryFor, forever), min(k.RatePer, forever)
	k.Concurrency = min(cmp.Or(k.Concurrency, 512), 1<<30)
	return k
}

func (e *Engine) kind(name string) *Kind {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.kinds[name]
}

// unknown is the error for a type that is not defined, perhaps because its definition was refused.
func (e *Engine) unknown(name string) error {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.mistake != nil {
		return fmt.Errorf("%w: %.160q; a definition was refused: %s", ErrUnknownType, name, errorText(e.mistake))
	}
	return fmt.Errorf("%w: %.160q", ErrUnknownType, name)
}

// long reports whether a run may outlast the broker's patience with an unacknowledged delivery.
func (k *Kind) long() bool { return k.Timeout > 5*time.Minute }

// validate applies the type's own check to a payload.
func (k *Kind) validate(payload []byte) error {
	if k.Validate == nil {
		return nil
	}
	if err := Contain(func() error { return k.Validate(payload) }); err != nil {
		return fmt.Errorf("%w: %w", ErrRejected, err)
	}
	return nil
}

// checkDefinitions finds the mistakes that show only once everything is defined.
func (e *Engine) checkDefinitions() error {
	err := errors.Join(e.mistake, e.checkNames())
	for _, k := range e.kinds {
		next := k
		for steps := 0; next != nil && next.OnFailure != ""; steps++ {
			if steps == len(e.kinds) {
				return errors.Join(err, fmt.Errorf("the jobs that follow a failure of %q form a loop", k.Name))
			}
			next = e.kinds[next.OnFailure]
		}
		if k.OnFailure != "" && e.kinds[k.OnFailure] == nil {
			err = errors.Join(err, fmt.Errorf("job type %q names %q to follow its failure, which is not defined", k.Name, k.OnFailure))
		}
	}
	return err
}

// Check reports the mistakes in setting up that would make Run refuse to start.
func (e *Engine) Check() error {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.checkDefinitions()
}
