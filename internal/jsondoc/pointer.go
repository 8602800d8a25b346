package jsondoc

import (
	"encoding/json/jsontext"
	"fmt"
	"strconv"
)

// A Pointer is an RFC 6901 JSON Pointer. Pointers compare with ==, and the zero value is the whole document.
type Pointer struct{ path jsontext.Pointer }

// ParsePointer reads a pointer such as "/data/items/0".
func ParsePointer(s string) (Pointer, error) {
	path := jsontext.Pointer(s)
	if !path.IsValid() {
		return Pointer{}, fmt.Errorf(`%q is not a JSON Pointer: it must be UTF-8, start with "/" and write "~" as "~0"`, s)
	}
	return Pointer{path}, nil
}

// Member points to the top-level member with this name.
func Member(name string) Pointer {
	return Pointer{jsontext.Pointer("").AppendToken(name)}
}

// String returns the pointer as ParsePointer reads it.
func (p Pointer) String() string { return string(p.path) }

// Pick returns the value at each pointer as a slice of body, or nil where there is none. It parses the
// body once, and fails as Check does.
func Pick(body []byte, pointers []Pointer) ([]jsontext.Value, error) {
	d := open(body)
	defer d.close()
	if err := d.parse(); err != nil {
		return nil, err
	}
	values := make([]jsontext.Value, len(pointers))
	for i, p := range pointers {
		if n, ok := d.find(p); ok {
			values[i] = d.raw(n)
		}
	}
	return values, nil
}

func (d *document) find(p Pointer) (n int, ok bool) {
	for step := range p.path.Tokens() {
		switch d.raw(n)[0] {
		case '{':
			n, ok = d.findMember(n, step)
		case '[':
			n, ok = d.findElement(n, step)
		default:
			ok = false
		}
		if !ok {
			return 0, false
		}
	}
	return n, true
}

func (d *document) findMember(object int, name string) (int, bool) {
	for n := object + 1; n < d.nodes[object].next; n = d.nodes[n+1].next {
		d.unquoted = d.unquoted[:0]
		if string(d.content(n)) == name {
			return n + 1, true
		}
	}
	return 0, false
}

func (d *document) findElement(array int, step string) (int, bool) {
	index, err := strconv.ParseUint(step, 10, 64)
	if err != nil || (len(step) > 1 && step[0] == '0') {
		return 0, false
	}
	for n := array + 1; n < d.nodes[array].next; n = d.nodes[n].next {
		if index == 0 {
			return n, true
		}
		index--
	}
	return 0, false
}
