package declared

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/onceward/onceward/internal/jsondoc"
	"github.com/onceward/onceward/internal/sqltext"
)

// binder turns JSON values into a database's parameters. No number passes through a float64.
//
// PostgreSQL gives each parameter a type from its place in the statement. It gets every value as
// text, so that the server's own parser decides: 100 fits a bigint, a numeric and a text column, and
// 1.5 in a bigint is an error. SQLite takes the type from the value, so there it gets an int64 where
// one holds the number, and exact text where none does.
type binder struct{ dialect sqltext.Dialect }

var (
	errMissing = errors.New("the field is missing from the payload")
	errNUL     = errors.New(`the string holds \u0000, which PostgreSQL's text cannot`)
)

func (b binder) field(v jsontext.Value) (any, error) {
	if v == nil {
		return nil, errMissing
	}
	switch v.Kind() {
	case 'n':
		return nil, nil
	case 't', 'f':
		if b.dialect == sqltext.SQLite {
			return v.Kind() == 't', nil
		}
		return string(v), nil
	case '0':
		return b.number(v)
	case '"':
		text, _ := jsondoc.Text(v)
		if b.dialect == sqltext.Postgres && strings.IndexByte(text, 0) >= 0 {
			return nil, errNUL
		}
		return b.text(text), nil
	default:
		return b.text(string(v)), nil
	}
}

func (b binder) number(v jsontext.Value) (any, error) {
	n, err := strconv.ParseInt(string(v), 10, 64)
	if err != nil {
		text, _, err := jsondoc.Decimal(v)
		if err != nil {
			return nil, err
		}
		if n, err = strconv.ParseInt(text, 10, 64); err != nil {
			return text, nil
		}
	}
	if b.dialect == sqltext.SQLite {
		return n, nil
	}
	return strconv.FormatInt(n, 10), nil
}

func (b binder) body(body []byte) any {
	if !isText(body) {
		return body
	}
	return b.text(string(body))
}

func isText(body []byte) bool { return utf8.Valid(body) && bytes.IndexByte(body, 0) < 0 }

func (b binder) text(s string) any {
	if b.dialect == sqltext.Postgres && strings.IndexByte(s, '\\') >= 0 {
		return verbatim(s)
	}
	return s
}

// verbatim is text that goes into a bytea as its own bytes. From a plain string, PostgreSQL would
// read each backslash as an escape.
type verbatim string

func (v verbatim) BytesValue() ([]byte, error) { return []byte(v), nil }

func (v verbatim) TextValue() (pgtype.Text, error) {
	return pgtype.Text{String: string(v), Valid: true}, nil
}
