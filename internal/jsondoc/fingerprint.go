package jsondoc

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json/jsontext"
	"slices"
	"strconv"
)

const (
	version = 1

	domainBytes = 'B'
	domainParts = 'P'
	domainWhole = 'J'
)

// Fingerprint returns 33 bytes that are equal for payloads that mean the same. A body that fails Check is
// compared by its bytes. With compare, only the values at those pointers count, unless none is present:
// then the whole body does, so that a mistyped pointer cannot make all payloads equal.
func Fingerprint(body []byte, compare []Pointer) []byte {
	d := open(body)
	defer d.close()
	if d.parse() != nil {
		d.out = append(append(d.out, domainBytes), body...)
	} else if !d.writeParts(compare) {
		d.out = append(d.out[:0], domainWhole)
		d.writeValue(0)
	}
	sum := sha256.Sum256(d.out)
	return append(append(make([]byte, 0, 1+len(sum)), version), sum[:]...)
}

// writeParts reports whether any of the pointers is present.
func (d *document) writeParts(compare []Pointer) (present bool) {
	sorted := append(make([]Pointer, 0, 16), compare...)
	slices.SortFunc(sorted, func(a, b Pointer) int { return cmp.Compare(a.path, b.path) })
	d.out = append(d.out, domainParts)
	for _, p := range slices.Compact(sorted) {
		d.out = strconv.AppendInt(d.out, int64(len(p.path)), 10)
		d.out = append(append(d.out, ':'), p.path...)
		if n, ok := d.find(p); ok {
			d.writeValue(n)
			present = true
		}
		d.out = append(d.out, '\n')
	}
	return present
}

// writeValue sorts nodes rather than text, so each byte is written once however deep it lies.
func (d *document) writeValue(n int) {
	switch raw := d.raw(n); raw[0] {
	case '{':
		d.writeObject(n)
	case '[':
		d.writeArray(n)
	case '"':
		if bytes.IndexByte(raw, '\\') < 0 {
			d.out = append(d.out, raw...)
		} else {
			d.out, _ = jsontext.AppendQuote(d.out, d.content(n)) // parse accepted it
		}
	case 't', 'f', 'n':
		d.out = append(d.out, raw...)
	default:
		d.out = appendNumber(d.out, raw)
	}
}

func (d *document) writeArray(array int) {
	d.out = append(d.out, '[')
	for n := array + 1; n < d.nodes[array].next; n = d.nodes[n].next {
		if n > array+1 {
			d.out = append(d.out, ',')
		}
		d.writeValue(n)
	}
	d.out = append(d.out, ']')
}

type member struct {
	name []byte
	node int // of the name
}

func (d *document) writeObject(object int) {
	base := len(d.members)
	for n := object + 1; n < d.nodes[object].next; n = d.nodes[n+1].next {
		d.members = append(d.members, member{d.content(n), n})
	}
	members := d.members[base:]
	slices.SortFunc(members, func(a, b member) int { return compareUTF16(a.name, b.name) })
	d.out = append(d.out, '{')
	for i, m := range members {
		if i > 0 {
			d.out = append(d.out, ',')
		}
		d.writeValue(m.node)
		d.out = append(d.out, ':')
		d.writeValue(m.node + 1)
	}
	d.out = append(d.out, '}')
	clear(d.members[base:]) // the pool must not keep the body alive
	d.members = d.members[:base]
}

// compareUTF16 orders valid UTF-8 by its UTF-16 code units.
func compareUTF16(a, b []byte) int {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return utf16Rank(a[i]) - utf16Rank(b[i])
		}
	}
	return len(a) - len(b)
}

// utf16Rank mends the one difference from byte order: U+E000 to U+FFFF, whose first bytes are 0xEE and
// 0xEF, come after the characters that need surrogates.
func utf16Rank(b byte) int {
	if b == 0xEE || b == 0xEF {
		return int(b) + 0x100
	}
	return int(b)
}
