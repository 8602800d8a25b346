package jsondoc

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

// MaxDepth is how many objects and arrays may be open at once. It decides which bodies are compared by
// bytes, so it is part of the fingerprint format.
const MaxDepth = 512

const (
	byteOrderMark = "\uFEFF"
	whiteSpace    = " \t\r\n"

	// Buffers that grew past this for one large body are left to the collector.
	maxPooledBytes = 256 << 10
)

// Trim drops a leading UTF-8 byte-order mark.
func Trim(body []byte) []byte {
	return bytes.TrimPrefix(body, []byte(byteOrderMark))
}

// Check reports why body is not exactly one JSON value, in valid UTF-8, with no repeated member name and
// nested at most MaxDepth deep. Offsets in the error count from after any byte-order mark.
func Check(body []byte) error {
	d := open(body)
	defer d.close()
	return d.parse()
}

// A node is a value or a member name. Nodes are kept in document order, so a container's children follow
// it, and a member's value follows its name.
type node struct {
	start, end int // in the body
	next       int // the first node that is not inside this one
}

// A document is a body with an index of its nodes, and the buffers that working on it needs.
type document struct {
	body  []byte
	nodes []node

	source   bytes.Buffer // the one reader that the decoder parses in place
	decoder  jsontext.Decoder
	unclosed []int
	unquoted []byte
	members  []member
	out      []byte
}

var documents = sync.Pool{New: func() any { return new(document) }}

func open(body []byte) *document {
	d := documents.Get().(*document)
	d.body = Trim(body)
	d.source = *bytes.NewBuffer(d.body)
	d.decoder.Reset(&d.source)
	return d
}

func (d *document) close() {
	if len(d.body) > maxPooledBytes || len(d.out) > maxPooledBytes {
		return
	}
	d.body, d.source = nil, bytes.Buffer{}
	d.decoder.Reset(&d.source)
	d.nodes, d.unclosed, d.unquoted, d.out = d.nodes[:0], d.unclosed[:0], d.unquoted[:0], d.out[:0]
	documents.Put(d)
}

func (d *document) parse() error {
	end := 0
	for len(d.nodes) == 0 || len(d.unclosed) > 0 {
		token, err := d.decoder.ReadToken()
		if err != nil {
			return describe(err)
		}
		start := skipSeparators(d.body, end)
		end = int(d.decoder.InputOffset())
		switch token.Kind() {
		case '}', ']':
			last := len(d.unclosed) - 1
			container := &d.nodes[d.unclosed[last]]
			container.end, container.next = end, len(d.nodes)
			d.unclosed = d.unclosed[:last]
			continue
		case '{', '[':
			if len(d.unclosed) == MaxDepth {
				return fmt.Errorf("invalid JSON at offset %d: nested more than %d deep", start, MaxDepth)
			}
			d.unclosed = append(d.unclosed, len(d.nodes))
		default:
		}
		if len(d.nodes) == cap(d.nodes) {
			d.nodes = slices.Grow(d.nodes, 2*len(d.nodes)) // append alone would copy a long index many times over
		}
		d.nodes = append(d.nodes, node{start: start, end: end, next: len(d.nodes) + 1})
	}
	if rest := bytes.TrimLeft(d.body[end:], whiteSpace); len(rest) > 0 {
		return fmt.Errorf("invalid JSON at offset %d: more text after the value", len(d.body)-len(rest))
	}
	return nil
}

// skipSeparators finds the start of a token that the decoder has accepted.
func skipSeparators(body []byte, i int) int {
	for body[i] <= ' ' || body[i] == ',' || body[i] == ':' {
		i++
	}
	return i
}

// describe never wraps: a cut-off payload must not pass for the io.ErrUnexpectedEOF of a lost connection.
func describe(err error) error {
	if errors.Is(err, io.EOF) {
		return errors.New("invalid JSON: the body is empty")
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return errors.New("invalid JSON: " + err.Error())
	}
	place := ""
	if syntax.JSONPointer != "" {
		place = fmt.Sprintf(" (%.200q)", syntax.JSONPointer)
	}
	return fmt.Errorf("invalid JSON at offset %d%s: %s", syntax.ByteOffset, place, syntax.Err.Error())
}

func (d *document) raw(n int) []byte {
	start, end := d.nodes[n].start, d.nodes[n].end
	return d.body[start:end:end]
}

// content returns the text of a string node. Cutting d.unquoted back invalidates it.
func (d *document) content(n int) []byte {
	raw := d.raw(n)
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	start := len(d.unquoted)
	d.unquoted, _ = jsontext.AppendUnquote(d.unquoted, raw) // parse accepted it
	return d.unquoted[start:]
}
