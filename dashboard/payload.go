package dashboard

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/jsondoc"
)

const (
	// maxShown is the characters of a payload on a page. It also bounds the JSON that is indented, which
	// grows with its depth.
	maxShown   = 32 << 10
	maxDumped  = 512
	maxChanges = 50
)

// body is a payload or a result, as a page shows it.
type body struct {
	Kind, Text string
	Size       int64
	Cut        bool
}

func bodyOf(data []byte) *body {
	if data == nil {
		return nil
	}
	b := &body{Size: int64(len(data))}
	if b.Kind, b.Text = readable(data); b.Kind == "binary" {
		b.Text, b.Cut = hex.Dump(data[:min(len(data), maxDumped)]), len(data) > maxDumped
	} else {
		b.Text, b.Cut = cut(maxShown, b.Text), utf8.RuneCountInString(b.Text) > maxShown
	}
	return b
}

func readable(data []byte) (kind, text string) {
	switch {
	case jsondoc.Check(data) == nil:
		var indented bytes.Buffer
		if len(data) <= maxShown && json.Indent(&indented, jsondoc.Trim(data), "", "  ") == nil && indented.Len() <= 4*maxShown {
			return "JSON", indented.String()
		}
		return "JSON", string(jsondoc.Trim(data))
	case utf8.Valid(data) && !bytes.ContainsFunc(data, isControl):
		return "text", string(data)
	}
	return "binary", ""
}

// draftOf gives a payload to edit, unless a form would alter it: a browser rewrites line ends.
func draftOf(payload []byte) (string, bool) {
	kind, text := readable(payload)
	return text, payload != nil && (kind == "JSON" || kind == "text" && !strings.Contains(text, "\r"))
}

// difference is how two payloads differ: by field if both are JSON, and else from which byte on.
type difference struct {
	JSON    bool
	Changes []change
	More    bool
	Offset  int64
}

// change is a field's value in each payload, or "" where it is absent.
type change struct{ Pointer, First, Second string }

// absent stands for a field that one payload lacks.
type absent struct{}

func differ(first, second []byte) (d difference) {
	if d.JSON = jsondoc.Check(first) == nil && jsondoc.Check(second) == nil; d.JSON {
		d.walk(nil, decode(first), decode(second))
		return d
	}
	for int(d.Offset) < min(len(first), len(second)) && first[d.Offset] == second[d.Offset] {
		d.Offset++
	}
	return d
}

func decode(checked []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(jsondoc.Trim(checked)))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

func (d *difference) walk(at []string, a, b any) {
	objectA, isObjectA := a.(map[string]any)
	objectB, isObjectB := b.(map[string]any)
	arrayA, isArrayA := a.([]any)
	arrayB, isArrayB := b.([]any)
	switch {
	case d.More:
	case isObjectA && isObjectB:
		names := maps.Clone(objectA)
		maps.Copy(names, objectB)
		for _, name := range slices.Sorted(maps.Keys(names)) {
			d.walk(append(at, "/"+pointerEscapes.Replace(name)), member(objectA, name), member(objectB, name))
		}
	case isArrayA && isArrayB:
		for i := range max(len(arrayA), len(arrayB)) {
			d.walk(append(at, "/"+strconv.Itoa(i)), element(arrayA, i), element(arrayB, i))
		}
	case a != b:
		d.add(at, spell(a), spell(b))
	}
}

// add compares as keys do, so that 100 and 1e2 are no difference.
func (d *difference) add(at []string, first, second []byte) {
	if bytes.Equal(jsondoc.Fingerprint(first, nil), jsondoc.Fingerprint(second, nil)) {
		return
	}
	if d.More = len(d.Changes) == maxChanges; !d.More {
		d.Changes = append(d.Changes, change{cut(200, strings.Join(at, "")), cut(300, string(first)), cut(300, string(second))})
	}
}

func member(object map[string]any, name string) any {
	if value, found := object[name]; found {
		return value
	}
	return absent{}
}

func element(array []any, i int) any {
	if i < len(array) {
		return array[i]
	}
	return absent{}
}

func spell(value any) []byte {
	var text bytes.Buffer
	if value != (absent{}) {
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(value) // it was decoded from JSON
	}
	return bytes.TrimSpace(text.Bytes())
}
