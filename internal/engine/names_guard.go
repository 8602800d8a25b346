package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// This file notices a rename that nobody has explained, by recording what each process runs.

// homes lists the types of this program, and of each queue that it consumes. The caller holds e.mu,
// or the node is running.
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
		for _, typ := range homes[home] {
			k := e.kinds[typ]
			if k == nil || slices.ContainsFunc(k.names, e.names.ran) || refused[k.first] {
				continue
			}
			gone := filter(strings.Fields(e.names.known[home]), func(old string) bool {
				return e.kinds[old] == nil && e.names.completed[old] && !slices.Contains(k.UnrelatedTo, old)
			})
			if gone == nil {
				continue
			}
			refused[k.first] = true
			err = errors.Join(err, fmt.Errorf(`job type %q is new, and the %s no longer has %q, whose keys it would not know. `+
				`If it was renamed, say Formerly(%[3]q), or formerly = %[3]q in a config file. `+
				`If not, say UnrelatedTo(%[4]s), or unrelated_to = [%[4]s]`,
				k.names[0], home, gone[0], strings.Join(column(slices.Concat(k.UnrelatedTo, gone), strconv.Quote), ", ")))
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

var errRenamed = errors.New("was renamed after this process started: start it again")

// introduce records the node's names before it works, and waits out an outage to do so.
func (n *node) introduce() (renamed error) {
	current := map[string]string{}
	for home, types := range n.e.homes() {
		current[home] = strings.Join(types, " ")
	}
	n.insist("recording the names of job types", &troubles{log: n.e.Logger}, func() error {
		err := n.e.recordNames(n.ctx, current, filter(slices.Collect(maps.Values(n.e.kinds)), (*Kind).knowsItsName))
		if errors.Is(err, errRenamed) {
			renamed, err = err, nil
		}
		return err
	})
	return renamed
}

// knowsItsName is false for a type that is only submitted to, which may have been renamed elsewhere.
func (k *Kind) knowsItsName() bool { return k.Handler != nil || len(k.names) > 1 }

// recordNames writes the homes and the kinds' first names, unless a kind has been renamed since New.
func (e *Engine) recordNames(ctx context.Context, homes map[string]string, kinds []*Kind) (conflict error) {
	known, paused, rows := map[string]string{}, map[string]bool{}, map[string]string{}
	maps.Copy(rows, homes)
	err := e.transact(ctx, &namingMode, []Stmt{knownNames(known), pausedTypes(paused)}, func() (stmts []Stmt) {
		for _, k := range kinds {
			name := typePrefix + k.Name
			if known[name] != e.names.known[name] && known[name] != k.first {
				conflict = fmt.Errorf("job type %q %w", k.Name, errRenamed)
				return nil
			}
			if k.knowsItsName() {
				rows[name] = k.first
			}
			if !paused[k.Name] && slices.ContainsFunc(k.names, func(other string) bool { return paused[other] }) {
				stmts = append(stmts, Stmt{Op: OpPause, Args: []any{k.Name, true}})
			}
		}
		if keys := sortedKeys(rows, cmp.Compare); len(keys) > 0 {
			stmts = append(stmts, Stmt{Op: OpName, Args: []any{keys, column(keys, func(name string) string { return rows[name] })}})
		}
		return stmts
	})
	return cmp.Or(conflict, err)
}
