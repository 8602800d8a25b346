package sqlite

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"

	"github.com/onceward/onceward/internal/engine"
)

// executor is the store's own connection, or a caller's transaction.
type executor interface {
	exec(ctx context.Context, query string, args []sqldriver.NamedValue) (changed int64, err error)
	query(ctx context.Context, query string, args []sqldriver.NamedValue, scan func(engine.Row) error) error
}

// run executes the statement once for each row of its columns, or once if it has none.
func (own statement) run(ctx context.Context, db executor, s *engine.Stmt) error {
	args := make([]sqldriver.NamedValue, len(s.Args))
	first := make(row, 1)
	for i, rows := 0, 1; i < rows; i++ {
		for a, arg := range s.Args {
			value, length := element(arg, i)
			args[a], rows = sqldriver.NamedValue{Ordinal: a + 1, Value: value}, max(rows, length)
		}
		if s.Scan != nil && !own.echo {
			if err := db.query(ctx, own.sql, args, s.Scan); err != nil {
				return err
			}
			continue
		}
		changed, err := db.exec(ctx, own.sql, args)
		if err == nil && own.echo && changed > 0 {
			first[0] = args[0].Value
			err = s.Scan(&first)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// element gives an argument's value in row i, and the length of its column if it is one.
func element(arg any, i int) (value sqldriver.Value, length int) {
	switch v := arg.(type) {
	case engine.ID:
		return id(&v), 0
	case engine.Instant:
		return instant(v), 0
	case []engine.ID:
		return id(&v[i]), len(v)
	case []engine.Instant:
		return instant(v[i]), len(v)
	case []string:
		return v[i], len(v)
	case []int64:
		return v[i], len(v)
	case []bool:
		return v[i], len(v)
	case [][]byte:
		if v[i] == nil {
			return nil, len(v)
		}
		return v[i], len(v)
	}
	return arg, 0
}

func id(v *engine.ID) sqldriver.Value {
	if *v == (engine.ID{}) {
		return nil
	}
	return v[:]
}

func instant(t engine.Instant) sqldriver.Value {
	if t == 0 {
		return nil
	}
	return int64(t)
}

type row []sqldriver.Value

func (r *row) Scan(dest ...any) error {
	if len(dest) != len(*r) {
		return fmt.Errorf("a row has %d columns where %d were expected", len(*r), len(dest))
	}
	for i, value := range *r {
		ok := true
		switch d := dest[i].(type) {
		case *string:
			// Another program may have bound its text as a blob, which no column type converts.
			raw, _ := value.([]byte)
			if *d, ok = value.(string); !ok {
				*d, ok = string(raw), true
			}
		case *[]byte:
			if *d, ok = value.([]byte); ok && *d == nil {
				*d = []byte{}
			}
			ok = ok || value == nil
		case *int64:
			*d, ok = value.(int64)
		case *bool:
			*d = value == int64(1)
		case sql.Scanner:
			ok = d.Scan(value) == nil
		default:
			ok = false
		}
		if !ok {
			return fmt.Errorf("column %d holds a %T where a %T was expected", i+1, value, dest[i])
		}
	}
	return nil
}
