package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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
	// used has the types that have jobs, and is true for those that have completed one.
	used map[string]bool
}

const typePrefix = "type "

func programName() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Path
	}
	return ""
}

func (e *Engine) readNames(ctx context.Context) error {
	e.names = names{known: map[string]string{}, used: map[string]bool{}}
	return e.unavailable(e.exec(ctx, Read, Stmt{Op: OpNames, Scan: func(r Row) error {
		var name, value string
		err := r.Scan(&name, &value)
		e.names.known[name] = value
		return err
	}}, readCounts(AllTenants, dawn, func(k counter, _ int64) {
		e.names.used[k.typ] = e.names.used[k.typ] || k.metric == string(Completed)
	})))
}

// first is the name from which a type's ids were derived when it last ran.
func (ns names) first(name string) string { return cmp.Or(ns.known[typePrefix+name], name) }

// others are the other names that k's jobs may be stored under.
func (ns names) others(k *Kind) []string {
	others := []string{k.first}
	for name, first := range ns.known {
		if typ, ok := strings.CutPrefix(name, typePrefix); ok && first == k.first {
			others = append(others, typ)
		}
	}
	slices.Sort(others)
	return filter(slices.Compact(others), func(name string) bool { return name != k.Name })
}

// lineage gives k its first name, and returns it with a copy for each other name that it has had.
// The copies finish the jobs that were submitted under those.
func (ns names) lineage(k *Kind) ([]*Kind, error) {
	k.first = ns.first(cmp.Or(k.Formerly, k.Name))
	if _, used := ns.used[k.Name]; used && ns.first(k.Name) != k.first && ns.known[typePrefix+k.Name] != "" {
		return nil, fmt.Errorf("job type %q has keys of its own, which it would forget by taking over those of %q: "+
			"import those keys instead", k.Name, k.Formerly)
	}
	return append([]*Kind{k}, column(ns.others(k), func(name string) *Kind {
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

// homes lists the types of this program, and of each queue that it consumes. The caller holds e.mu.
func (e *Engine) homes() map[string][]string {
	homes := map[string][]string{"program " + e.Name: sortedKeys(e.kinds, cmp.Compare)}
	for queue, in := range e.inlets {
		if in.router == nil {
			homes["queue "+queue] = column(in.sources.all, func(s source) string { return s.typ })
		}
	}
	return homes
}

// checkNames refuses a new type that may be an old one renamed. The caller holds e.mu.
func (e *Engine) checkNames() (err error) {
	homes := e.homes()
	refused := map[string]bool{}
	for _, home := range slices.Sorted(maps.Keys(homes)) {
		gone := filter(strings.Fields(e.names.known[home]), func(typ string) bool { return e.kinds[typ] == nil && e.names.used[typ] })
		for _, typ := range homes[home] {
			k := e.kinds[typ]
			if gone == nil || k == nil || k.Formerly != "" || k.Unrelated || e.names.known[typePrefix+typ] != "" || refused[typ] {
				continue
			}
			refused[typ] = true
			err = errors.Join(err, fmt.Errorf(`job type %q is new, and the %s no longer has %q, whose keys it would not know. `+
				`If it was renamed, say Formerly(%[3]q), or formerly = %[3]q in a config file. If not, say Unrelated(), or unrelated = true`,
				typ, home, gone[0]))
		}
	}
	return err
}

// accepting returns the reason why no job can be submitted, if there is one.
func (e *Engine) accepting(ctx context.Context) error {
	if !e.namesChecked.Load() {
		e.mu.RLock()
		defer e.mu.RUnlock()
		if err := e.checkNames(); err != nil {
			return err
		}
		e.namesChecked.Store(true)
	}
	return e.outside(ctx)
}

// recordNames tells the database what this process runs.
func (n *node) recordNames() (more bool, err error) {
	e := n.e
	current := map[string]string{}
	for home, types := range e.homes() { // the definitions of a running node do not change
		current[home] = strings.Join(types, " ")
	}
	for name, k := range e.kinds {
		current[typePrefix+name] = k.first
	}
	keys := sortedKeys(current, cmp.Compare)
	values := column(keys, func(name string) string { return current[name] })
	return false, e.transact(n.hard, &claimMode, []Stmt{{Op: OpName, Args: []any{keys, values}}})
}
