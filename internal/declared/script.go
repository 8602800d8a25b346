package declared

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/jsondoc"
	"github.com/onceward/onceward/internal/sqltext"
)

// ownParameters are the job's own, whatever its payload holds.
var ownParameters = map[string]func(*job, binder) any{
	"job_id":      func(j *job, _ binder) any { return j.ID.String() },
	"job_key":     func(j *job, b binder) any { return b.text(j.Key) },
	"job_tenant":  func(j *job, b binder) any { return b.text(j.Tenant) },
	"job_payload": func(j *job, b binder) any { return b.body(payload(j)) },
}

// script is a handler's SQL. Each parameter is worked out once for a job, however often it is used.
type script struct {
	binder     binder
	statements []statement
	parameters []parameter
	pointers   []jsondoc.Pointer
}

type statement struct {
	sql  string
	rows *int
	// arguments index the script's parameters.
	arguments []int
}

type parameter struct {
	name string
	own  func(*job, binder) any
	// pointer indexes the script's pointers, unless own is set.
	pointer int
}

// Bind numbers a statement's @name parameters, and refuses one that a job may not queue.
func Bind(dialect sqltext.Dialect, run string) (sql string, names []string, err error) {
	if sql, names, err = sqltext.Bind(dialect, run); err == nil {
		_, err = sqltext.Queued(dialect, sql)
	}
	return sql, names, err
}

func compileScript(h config.Handler, dialect sqltext.Dialect) (*script, error) {
	s := &script{binder: binder{dialect}}
	var errs []error
	for name, field := range h.Fields {
		if ownParameters[name] != nil {
			errs = append(errs, field.At.Errorf("@%s is the job's own: give the field another name", name))
		}
	}
	for _, declared := range h.SQL {
		sql, names, err := Bind(dialect, declared.Run.Value)
		if err != nil {
			errs = append(errs, declared.Run.At.Errorf("%w", err))
		}
		st := statement{sql: sql, rows: declared.Rows}
		for _, name := range names {
			st.arguments = append(st.arguments, s.parameter(name, h))
		}
		s.statements = append(s.statements, st)
	}
	return s, errors.Join(errs...)
}

// parameter returns the index of a name, which it adds if it is new.
func (s *script) parameter(name string, h config.Handler) int {
	if i := slices.IndexFunc(s.parameters, func(p parameter) bool { return p.name == name }); i >= 0 {
		return i
	}
	p := parameter{name: name, own: ownParameters[name], pointer: len(s.pointers)}
	if field, ok := h.Fields[name]; ok {
		s.pointers = append(s.pointers, field.Value)
	} else if p.own == nil {
		s.pointers = append(s.pointers, jsondoc.Member(name))
	}
	s.parameters = append(s.parameters, p)
	return len(s.parameters) - 1
}

// queue adds the statements to the job's commit. Its errors are the payload's, so no retry can help.
func (s *script) queue(j *job) error {
	// The arrays stay on the stack, and spare a usual handler their allocation.
	var valueSpace, argumentSpace [16]any
	values, err := s.bind(valueSpace[:0], j)
	if err != nil {
		return err
	}
	for _, st := range s.statements {
		arguments := argumentSpace[:0]
		for _, i := range st.arguments {
			arguments = append(arguments, values[i])
		}
		if st.rows == nil {
			j.Queue(st.sql, arguments...)
		} else {
			j.QueueExactly(*st.rows, st.sql, arguments...)
		}
	}
	return nil
}

// bind appends the value of each parameter.
func (s *script) bind(values []any, j *job) (_ []any, err error) {
	var picked []jsontext.Value
	if s.pointers != nil {
		if picked, err = jsondoc.Pick(j.Body, s.pointers); err != nil {
			return nil, fmt.Errorf("cannot read %s from the payload: %w", s.pointers[0], err)
		}
	}
	for _, p := range s.parameters {
		if p.own != nil {
			values = append(values, p.own(j, s.binder))
			continue
		}
		value, err := s.binder.field(picked[p.pointer])
		if err != nil {
			return nil, fmt.Errorf("cannot bind @%s to %s: %w", p.name, s.pointers[p.pointer], err)
		}
		values = append(values, value)
	}
	return values, nil
}
