// Package sqltext judges the SQL that handlers run and binds its named parameters.
//
// It reads tokens, not grammar, and guards against mistakes, not against a hostile handler: it cannot see
// what a function, a trigger, a DO block or a table's ON CONFLICT ROLLBACK does. PostgreSQL text is read
// with standard_conforming_strings on, as is the default.
package sqltext

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Dialect is the database whose rules apply to a text.
type Dialect int

// The dialects.
const (
	Postgres Dialect = iota
	SQLite
)

const byteOrderMark = "\uFEFF"

type kind uint8

const (
	endOfText kind = iota
	word           // keyword or bare identifier
	quoted         // quoted identifier
	literal        // string or digits
	parameter      // in any style
	symbol
)

type token struct {
	text string
	kind kind
}

// is reports whether t is the keyword. Equal lengths keep the case folding within ASCII, as in SQL.
func (t token) is(keyword string) bool {
	return t.kind == word && len(t.text) == len(keyword) && strings.EqualFold(t.text, keyword)
}

func (t token) isAny(keywords ...string) bool {
	return slices.ContainsFunc(keywords, t.is)
}

// bare takes the quotes off an identifier.
func (t token) bare() token {
	if t.kind == quoted {
		return token{t.text[1 : len(t.text)-1], word}
	}
	return t
}

func (t token) endsStatement() bool { return t.kind == endOfText || t.text == ";" }

// A lexer yields the tokens of a text, and only endOfText once err is set. Copy it to look ahead.
type lexer struct {
	dialect Dialect
	sql     string
	pos     int // the end of the last token
	err     error
}

func newLexer(d Dialect, sql string) lexer {
	l := lexer{dialect: d, sql: strings.TrimPrefix(sql, byteOrderMark)}
	if strings.IndexByte(sql, 0) >= 0 {
		l.err = errors.New("the SQL contains a NUL byte")
	}
	return l
}

func (l *lexer) next() token {
	l.skipBlanks()
	if l.err != nil || l.pos == len(l.sql) {
		return token{}
	}
	rest := l.sql[l.pos:]
	k, n := l.measure(rest)
	if n < 0 {
		what := "string"
		if k == quoted {
			what = "quoted identifier"
		}
		l.failUnclosed(what)
		return token{}
	}
	l.pos += n
	return token{rest[:n], k}
}

func (l *lexer) peek() token {
	ahead := *l
	return ahead.next()
}

func (l *lexer) failUnclosed(what string) {
	l.err = fmt.Errorf("the SQL has an unclosed %s on line %d", what, 1+strings.Count(l.sql[:l.pos], "\n"))
}

func (l *lexer) skipBlanks() {
	for l.err == nil && l.pos < len(l.sql) {
		switch rest := l.sql[l.pos:]; {
		case isSpace(rest[0]):
			l.pos++
		case strings.HasPrefix(rest, "--"):
			l.pos += lineCommentLen(l.dialect, rest)
		case strings.HasPrefix(rest, "/*"):
			if n := blockCommentLen(l.dialect, rest); n >= 0 {
				l.pos += n
			} else {
				l.failUnclosed("comment")
			}
		case l.dialect == SQLite && strings.HasPrefix(rest, byteOrderMark): // a blank before any token
			l.pos += len(byteOrderMark)
		default:
			return
		}
	}
}

// measure returns the kind and length of the token that starts s. Here and in the functions named …Len,
// a negative length means that it is never closed.
func (l *lexer) measure(s string) (kind, int) {
	switch c := s[0]; {
	case isLetter(c):
		if l.dialect == Postgres && (strings.HasPrefix(s, "E'") || strings.HasPrefix(s, "e'")) {
			return literal, escapeStringLen(s)
		}
		return word, skip(s, 1, isWordByte)
	case isDigit(c):
		return literal, skip(s, 1, isDigit)
	case c == '\'':
		return literal, quotedLen(s)
	case c == '"':
		return quoted, quotedLen(s)
	case l.dialect == SQLite:
		return measureSQLite(s)
	default:
		return measurePostgres(s)
	}
}

func measureSQLite(s string) (kind, int) {
	switch s[0] {
	case '`':
		return quoted, quotedLen(s)
	case '[':
		return quoted, lenThrough(s, 1, "]")
	case '?':
		return parameter, skip(s, 1, isDigit)
	case '@', '$', ':', '#':
		// SQLite keeps Tcl's spellings, $a::b and $a(anything), in which a quote opens no string.
		n := skip(s, 1, isWordByte)
		for strings.HasPrefix(s[n:], "::") {
			n = skip(s, n+2, isWordByte)
		}
		if strings.HasPrefix(s[n:], "(") {
			n = min(len(s), 1+skip(s, n, func(c byte) bool { return c != ')' && !isSpace(c) }))
		}
		return parameter, n
	default:
		return symbol, 1
	}
}

func measurePostgres(s string) (kind, int) {
	switch s[0] {
	case '$':
		if n := skip(s, 1, isDigit); n > 1 {
			return parameter, n
		}
		n := skip(s, 1, func(c byte) bool { return isLetter(c) || isDigit(c) })
		if strings.HasPrefix(s[n:], "$") {
			return literal, lenThrough(s, n+1, s[:n+1])
		}
	case '@', '<', '^':
		// The @ that ends an operator starts no parameter; << is here so that a<<@x is not read as <@.
		for _, operator := range [...]string{"@-@", "@@", "<@", "^@", "<<"} {
			if strings.HasPrefix(s, operator) {
				return symbol, len(operator)
			}
		}
		if s[0] == '@' && len(s) > 1 && isLetter(s[1]) {
			return parameter, skip(s, 1, isWordByte)
		}
	}
	return symbol, 1
}

// quotedLen measures text in which the opening quote is escaped by doubling it.
func quotedLen(s string) int {
	n := lenThrough(s, 1, s[:1])
	for n > 0 && n < len(s) && s[n] == s[0] {
		n = lenThrough(s, n+1, s[:1])
	}
	return n
}

// escapeStringLen measures E'…', whose backslashes stay special in the parts that continue it on later lines.
func escapeStringLen(s string) int {
	for i := 2; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '\'':
			next := skip(s, i+1, isSpace)
			for strings.HasPrefix(s[next:], "--") {
				next = skip(s, next+lineCommentLen(Postgres, s[next:]), isSpace)
			}
			gap := s[i+1 : next]
			if !strings.HasPrefix(s[next:], "'") || (gap != "" && !strings.ContainsAny(gap, "\r\n")) {
				return i + 1
			}
			i = next
		}
	}
	return -1
}

func lineCommentLen(d Dialect, s string) int {
	return skip(s, 2, func(c byte) bool { return c != '\n' && (c != '\r' || d == SQLite) })
}

func blockCommentLen(d Dialect, s string) int {
	depth := 1
	for i := 2; i+1 < len(s); i++ {
		switch pair := s[i : i+2]; {
		case pair == "*/" && depth == 1:
			return i + 2
		case pair == "*/":
			depth, i = depth-1, i+1
		case pair == "/*" && d == Postgres:
			depth, i = depth+1, i+1
		}
	}
	if d == SQLite {
		return len(s) // the end of the text closes it
	}
	return -1
}

func lenThrough(s string, from int, closing string) int {
	i := strings.Index(s[from:], closing)
	if i < 0 {
		return -1
	}
	return from + i + len(closing)
}

func skip(s string, i int, while func(byte) bool) int {
	for i < len(s) && while(s[i]) {
		i++
	}
	return i
}

func isSpace(c byte) bool    { return c == ' ' || '\t' <= c && c <= '\r' }
func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func isLetter(c byte) bool   { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= 0x80 }
func isWordByte(c byte) bool { return isLetter(c) || isDigit(c) || c == '$' }
