package declared

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"sync"

	"github.com/onceward/onceward/internal/jsondoc"
)

// decodeExactly gives the tree that the validator reads, with each number as its text.
func decodeExactly(text []byte) (any, error) {
	if err := jsondoc.Check(text); err != nil {
		return nil, err
	}
	d := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(d)
	d.Reset(bytes.NewBuffer(jsondoc.Trim(text)), jsontext.AllowDuplicateNames(true))
	return decodeValue(d)
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// decodeValue reads JSON that has passed jsondoc.Check, so only a number can fail.
func decodeValue(d *jsontext.Decoder) (_ any, err error) {
	token, _ := d.ReadToken()
	switch token.Kind() {
	case '{':
		object := map[string]any{}
		for token, _ = d.ReadToken(); token.Kind() == '"'; token, _ = d.ReadToken() {
			name := token.String()
			if object[name], err = decodeValue(d); err != nil {
				return nil, err
			}
		}
		return object, nil
	case '[':
		array := []any{}
		for d.PeekKind() != ']' {
			element, err := decodeValue(d)
			if err != nil {
				return nil, err
			}
			array = append(array, element)
		}
		_, err = d.ReadToken()
		return array, err
	case '0':
		return decodeNumber(d, token.String())
	case '"':
		return token.String(), nil
	case 't', 'f':
		return token.Bool(), nil
	default:
		return nil, nil
	}
}

// decodeNumber refuses the likes of 1e999999, which the validator would write out in full.
func decodeNumber(d *jsontext.Decoder, text string) (_ json.Number, err error) {
	if len(text) > 20 || strings.ContainsAny(text, "eE") {
		if text, _, err = jsondoc.Decimal([]byte(text)); err != nil {
			return "", fmt.Errorf("at %.200q: %w", d.StackPointer(), err)
		}
	}
	return json.Number(text), nil
}
