package onceward

import (
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"

	"github.com/onceward/onceward/internal/jsondoc"
)

// jsonOptions are the rules of encoding/json, except that what has two readings is refused.
var jsonOptions = json.JoinOptions(jsonv1.DefaultOptionsV1(),
	jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false), jsontext.EscapeForHTML(false))

func marshal(value any) ([]byte, error) { return json.Marshal(value, jsonOptions) }

func encode[T any](value T) ([]byte, error) {
	if raw, ok := any(value).([]byte); ok {
		return append([]byte{}, raw...), nil
	}
	return marshal(value)
}

func decode[T any](body []byte) (value T, err error) {
	if raw, ok := any(&value).(*[]byte); ok {
		*raw = bytes.Clone(body)
		return value, nil
	}
	err = json.Unmarshal(jsondoc.Trim(body), &value, jsonOptions)
	return value, err
}
