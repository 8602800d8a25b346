package engine

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
)

// A type's name is part of its jobs' ids, so under a new name every old key would be new. A renamed
// type therefore derives its ids from its first name, and what looks like a rename must be explained.

// names is what the database remembers of earlier runs. It is read once, by New.
type names struct {
	// known maps "type T" to T's first name, and a home to the types that it last had. A home is
	// "program P" or "queue Q".
	known map[string]string
	// completed has the types that have completed a job.
	completed map[string]bool
}

const typePrefix = "type "

// namingMode runs one transaction at a time, so that the names which it reads stay as they are.
var namingMode = Mode{Lock: Naming, IdleLimit: idleLimit}

func programName() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Path
	}
	return ""
}

func (e *Engine) readNames(ctx context.Context) error {
	e.names = names{known: map[string]string{}, completed: map[string]bool{}}
	return e.unavailable(e.exec(ctx, Read, knownNames(e.names.known), readCounts(AllTenants, dawn, func(k counter, _ int64) {
		e.names.completed[k.typ] = e.names.completed[k.typ] || k.metric == string(Completed)
	})))
}

func knownNames(known map[string]string) Stmt {
	return Stmt{Op: OpNames, Scan: func(r Row) error {
		var name, value string
		err := r.Scan(&name, &value)
		known[name] = value
		return err
	}}
}

// ran reports whether a process has run with a handler for the type, or has renamed it.
func (ns names) ran(name string) bool { return ns.known[typePrefix+name] != "" }

// first is the name from which a type's ids were derived when it last ran.
func (ns names) first(name string) string { return cmp.Or(ns.known[typePrefix+name], name) }

// all lists every name under which a type's jobs may be stored, starting with the one given.
func (ns names) all(name, first string) []string {
	others := []string{first}
	for row, value := range ns.known {
		if typ, ok := strings.CutPrefix(row, typePrefix); ok && value == first {
			others = append(others, typ)
		}
	}
	slices.Sort(others)
	return append([]string{name}, filter(slices.Compact(others), func(other string) bool { return other != name })...)
}

// lineage gives k its names, and returns it with a copy for each of the others. The copies finish the
// jobs that were submitted under those.
func (ns names) lineage(k *Kind) ([]*Kind, error) {
	k.first = ns.first(cmp.Or(k.Formerly, k.Name))
	k.names = ns.all(k.Name, k.first)
	if ns.first(k.Name) != k.first && (ns.completed[k.Name] || ns.ran(k.Name)) {
		return nil, fmt.Errorf("job type %q may have keys of its own, which it would forget by taking over those of %q: "+
			"import those keys instead, or choose a name that has never run", k.Name, k.Formerly)
	}
	if i := slices.IndexFunc(k.UnrelatedTo, func(name string) bool { return slices.Contains(k.names[1:], name) }); i >= 0 {
		return nil, fmt.Errorf("job type %q is said to be unrelated, but is another name for %q: choose a name that was never used", k.Name, k.UnrelatedTo[i])
	}
	return append([]*Kind{k}, column(k.names[1:], func(name string) *Kind {
		alias := *k
		alias.Name, alias.policy = name, &policy{}
		return &alias
	})...), nil
}

// JobID returns the id that a job has, or would have.
func (e *Engine) JobID(tenant, typ, key string) ID {
	if k := e.kind(typ); k != nil {
		return JobID(tenant, k.first, key)
	}
	return JobID(tenant, e.names.first(typ), key)
}

// misnamed reports a job whose submitter did not know that its type had been renamed, and so did
// not meet the type's old keys.
func (j *job) misnamed() bool {
	return j.key != "" && j.kind.first != j.kind.Name && j.id != JobID(j.tenant, j.kind.first, j.key)
}

// resubmit is the handler of a misnamed job. It submits the job again under its proper id, and
// leaves that its place in line.
func resubmit(_ context.Context, r *Run) error {
	j := r.job
	proper, err := newJob(j.kind, j.tenant, j.key, j.payload)
	if err != nil {
		return err
	}
	proper.orderKey, proper.place, proper.priority, proper.message = j.orderKey, j.place, j.priority, j.message
	return r.passOn([]*job{proper})
}
