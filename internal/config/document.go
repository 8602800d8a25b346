package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// Place is where a setting stands in the file.
type Place struct {
	File string
	Line int
	Key  string
}

// Errorf returns an error that begins with the place.
func (p Place) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s, line %d: %s: %w", p.File, p.Line, p.Key, fmt.Errorf(format, args...))
}

// document is a TOML file that is being read. It collects mistakes, so that one run shows them all.
type document struct {
	file string
	// lines and floats are by key. A float's own text is exact, where its decoded value is not.
	lines    map[string]int
	floats   map[string]string
	tables   []*table
	mistakes []mistake
	failed   map[string]bool
}

type mistake struct {
	line    int
	key     string
	err     error
	unknown bool
}

// parse returns the top table of a file.
func parse(file string, text []byte) (*table, error) {
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	top := map[string]any{}
	if err := toml.Unmarshal(text, &top); err != nil {
		// The library's longer form quotes the lines nearby, which may hold a password.
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, column := syntax.Position()
			if char := charAt(text, line, column); char >= utf8.RuneSelf && char != utf8.RuneError {
				// The library would name its first byte, as if that were a letter.
				err = fmt.Errorf("%#U cannot stand here: type a plain space, quote or letter in its place", char)
			}
			return nil, fmt.Errorf("%s, line %d, column %d: %w", file, line, column, err)
		}
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	d := &document{file: file, lines: map[string]int{}, floats: map[string]string{}, failed: map[string]bool{}}
	d.index(text)
	return value{doc: d, File: file, Line: 1, raw: top}.table(), nil
}

// charAt counts from 1, and columns in bytes.
func charAt(text []byte, line, column int) rune {
	lines := bytes.SplitN(text, []byte("\n"), line+1)
	if line > len(lines) || column > len(lines[line-1]) {
		return 0
	}
	char, _ := utf8.DecodeRune(lines[line-1][column-1:])
	return char
}

// finish reports every mistake, and every key that nothing has read, in the order of the file.
func (d *document) finish() []mistake {
	others := len(d.mistakes)
	for _, t := range d.tables {
		known := strings.Join(t.known, ", ")
		for _, name := range slices.Sorted(maps.Keys(t.members)) {
			if !slices.Contains(t.known, name) {
				t.get(name).fail("unknown key; the keys here are %s", known)
			}
		}
	}
	for i := others; i < len(d.mistakes); i++ {
		d.mistakes[i].unknown = true
	}
	slices.SortStableFunc(d.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	return d.mistakes
}

var bareKey = regexp.MustCompile(`^[\w-]+$`)

func memberKey(parent, name string) string {
	if !bareKey.MatchString(name) {
		name = strconv.Quote(name)
	}
	return strings.TrimPrefix(parent+"."+name, ".")
}

// elementKey counts from 1, as a reader of the file would.
func elementKey(parent string, n int) string { return fmt.Sprintf("%s[%d]", parent, n) }

// indexer finds the line of each key, which decoding does not keep.
type indexer struct {
	*document
	newlines []int
	// lengths are those of the arrays of tables so far.
	lengths map[string]int
}

func (d *document) index(text []byte) {
	x := indexer{document: d, lengths: map[string]int{}}
	for i, b := range text {
		if b == '\n' {
			x.newlines = append(x.newlines, i)
		}
	}
	var parser unstable.Parser
	parser.Reset(text)
	for section := ""; parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			x.value(x.key(section, node), node.Value())
		} else {
			section = x.key("", node)
		}
	}
}

func (x indexer) note(key string, node *unstable.Node) {
	if x.lines[key] == 0 && node.Raw.Length > 0 {
		before, _ := slices.BinarySearch(x.newlines, int(node.Raw.Offset))
		x.lines[key] = before + 1
	}
}

func (x indexer) key(key string, node *unstable.Node) string {
	for parts := node.Key(); parts.Next(); {
		key = memberKey(key, string(parts.Node().Data))
		x.note(key, parts.Node())
		if node.Kind == unstable.ArrayTable && parts.IsLast() {
			x.lengths[key]++
		}
		if n := x.lengths[key]; n > 0 {
			key = elementKey(key, n)
			x.note(key, parts.Node())
		}
	}
	return key
}

func (x indexer) value(key string, node *unstable.Node) {
	x.note(key, node)
	if node.Kind == unstable.Float {
		x.floats[key] = string(node.Data)
	}
	for n, children := 1, node.Children(); children.Next(); n++ {
		if child := children.Node(); node.Kind == unstable.Array {
			x.value(elementKey(key, n), child)
		} else {
			x.value(x.key(key, child), child.Value())
		}
	}
}
