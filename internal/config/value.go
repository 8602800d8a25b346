package config

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/onceward/onceward/internal/jsondoc"
)

// value is one setting. If it is absent, or is a mistake, each method gives a zero value.
type value struct {
	Place
	doc *document
	raw any
}

func (v value) given() bool { return v.raw != nil }

func (v value) failed() bool { return v.doc.failed[v.Key] }

// fail records the value's first mistake: any other would only follow from it.
func (v value) fail(format string, args ...any) {
	if !v.failed() {
		v.doc.failed[v.Key] = true
		v.doc.mistakes = append(v.doc.mistakes, mistake{line: v.Line, key: v.Key, err: v.Errorf(format, args...)})
	}
}

func (v value) child(key string, raw any) value {
	return value{Place{File: v.File, Line: cmp.Or(v.doc.lines[key], v.Line), Key: key}, v.doc, raw}
}

func (v value) as[T any](want string) T {
	typed, ok := v.raw.(T)
	if !ok && v.given() {
		v.fail("must be %s", want)
	}
	return typed
}

func (v value) boolean() bool { return v.as[bool]("true or false") }

// literal is a string as it is written.
func (v value) literal() string { return v.as[string]("a string in quotes") }

// ErrUnset is wrapped by the mistake of a ${NAME} that the environment lacks.
var ErrUnset = errors.New("is not set")

var variable = regexp.MustCompile(`\$\{[A-Za-z_]\w*\}`)

// text is a string with each ${NAME} taken from the environment.
func (v value) text() string {
	return variable.ReplaceAllStringFunc(v.literal(), func(reference string) string {
		name := reference[2 : len(reference)-1]
		text, ok := os.LookupEnv(name)
		if !ok {
			v.fail("the environment variable %s %w", name, ErrUnset)
		}
		return text
	})
}

// filled is text that may be absent but not empty.
func (v value) filled() string {
	text := v.text()
	if text == "" && v.given() {
		v.fail("must not be empty")
	}
	return text
}

// choice is one of some words, or "" if it is absent.
func (v value) choice(words ...string) string {
	text := v.text()
	if v.given() && !slices.Contains(words, text) {
		v.fail("must be one of %s", strings.Join(words, ", "))
	}
	return text
}

func (v value) required() value {
	if !v.given() {
		v.fail("is missing")
	}
	return v
}

// name is text that must fit an AMQP short string.
func (v value) name() string {
	text := v.text()
	if len(text) > 255 {
		v.fail("has %d bytes, and the limit is 255", len(text))
	}
	return text
}

// path is a file's name, relative to the config file.
func (v value) path() string { return v.resolve(v.filled()) }

func (v value) resolve(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(v.File), path)
}

func (v value) integer(least int64) int { return v.between(least, math.MaxInt32) }

func (v value) between(least, most int64) int {
	n := v.as[int64]("a whole number, with no quotes")
	if v.given() && (n < least || n > most) {
		v.fail("must be from %d to %d", least, most)
	}
	return int(n)
}

func (v value) duration() time.Duration {
	if !v.given() {
		return 0
	}
	const want = `a duration above zero, such as "500ms", "30s", "5m", "24h" or "30d"`
	v.as[string](want)
	d, _ := ParseDuration(v.text())
	if d <= 0 {
		v.fail("must be %s", want)
	}
	return d
}

var leadingDays = regexp.MustCompile(`^\d+(\.\d+)?d`)

// ParseDuration is time.ParseDuration that also takes days, of 24 hours.
func ParseDuration(text string) (time.Duration, error) {
	// Repeating the count as hours leaves fractions and overflow to the parser.
	text = leadingDays.ReplaceAllStringFunc(text, func(days string) string {
		return strings.Repeat(strings.TrimSuffix(days, "d")+"h", 24)
	})
	return time.ParseDuration(text)
}

func (v value) size(limit uint64) int {
	if !v.given() {
		return 0
	}
	n, err := humanize.ParseBytes(v.scalar())
	if err != nil || n == 0 || n > limit {
		v.fail(`must be a size from 1 byte to %s, such as 4096 or "64KiB"`, humanize.IBytes(limit))
	}
	return int(n)
}

// scalar is a string, number or boolean, as the text that jsondoc gives the same value.
func (v value) scalar() string {
	switch raw := v.raw.(type) {
	case bool:
		return strconv.FormatBool(raw)
	case int64:
		return strconv.FormatInt(raw, 10)
	case float64:
		text, _, err := jsondoc.Decimal([]byte(strings.TrimPrefix(strings.ReplaceAll(v.doc.floats[v.Key], "_", ""), "+")))
		if err != nil {
			v.fail("%w", err)
		}
		return text
	}
	v.as[string]("a string, a number or a boolean")
	return v.text()
}

func (v value) pointer() jsondoc.Pointer {
	pointer, err := jsondoc.ParsePointer(v.text())
	if err != nil {
		v.fail("%w", err)
	}
	return pointer
}

// each reads a list. A single value is a list of one.
func (v value) each[T any](read func(value) T) (items []T) {
	list, ok := v.raw.([]any)
	if !ok && v.given() {
		return []T{read(v)}
	}
	for i, raw := range list {
		items = append(items, read(v.child(elementKey(v.Key, i+1), raw)))
	}
	return items
}

// entries reads a table whose keys are the user's own.
func (v value) entries[T any](read func(name string, v value) T) map[string]T {
	members := v.as[map[string]any]("a table")
	items := make(map[string]T, len(members))
	for _, name := range slices.Sorted(maps.Keys(members)) {
		items[name] = read(name, v.child(memberKey(v.Key, name), members[name]))
	}
	return items
}

// table is a table with fixed keys. Those that get is never asked for are unknown.
type table struct {
	value
	members map[string]any
	known   []string
}

func (v value) table() *table {
	t := &table{value: v, members: v.as[map[string]any]("a table")}
	v.doc.tables = append(v.doc.tables, t)
	return t
}

func (t *table) get(name string) value {
	if !slices.Contains(t.known, name) {
		t.known = append(t.known, name)
	}
	return t.child(memberKey(t.Key, name), t.members[name])
}
