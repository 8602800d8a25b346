package declared

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math/big"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/onceward/onceward/internal/config"
)

const maxViolations = 5

// schema is a JSON Schema for payloads.
type schema struct {
	compiled *jsonschema.Schema
	// example is the first of the schema's own examples, or nil.
	example []byte
	// passed holds the digests of recent valid payloads, so that one that was checked when it was
	// submitted is not checked again when it runs.
	passed [1 << 14]atomic.Pointer[[sha256.Size]byte]
}

func compileSchema(path string) (*schema, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(fileLoader{})
	location := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	compiled, err := compiler.Compile(location.String())
	if err != nil {
		return nil, err
	}
	s := &schema{compiled: compiled}
	if len(compiled.Examples) > 0 {
		s.example, err = json.Marshal(compiled.Examples[0])
	}
	return s, err
}

// fileLoader is the only source of schemas, apart from the drafts that the library embeds.
type fileLoader struct{}

func (fileLoader) Load(location string) (any, error) {
	path, err := jsonschema.FileLoader{}.ToFile(location)
	if err != nil {
		return nil, errors.New("schemas are never loaded from the network: save it in a file and refer to that")
	}
	text, err := config.ReadText(path)
	if err != nil {
		return nil, err
	}
	return decodeExactly(text)
}

func (s *schema) validate(body []byte) error {
	digest := sha256.Sum256(body)
	slot := &s.passed[int(binary.BigEndian.Uint16(digest[:]))%len(s.passed)]
	if known := slot.Load(); known != nil && *known == digest {
		return nil
	}
	err := s.judge(body)
	if err == nil {
		slot.Store(new(digest))
	}
	return err
}

func (s *schema) judge(body []byte) error {
	value, err := decodeExactly(body)
	if err != nil {
		return err
	}
	err = s.compiled.Validate(value)
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	found := violations(nil, invalid)
	slices.Sort(found)
	if found = slices.Compact(found); len(found) > maxViolations {
		found = append(found[:maxViolations], fmt.Sprintf("and %d more", len(found)-maxViolations))
	}
	return fmt.Errorf("it does not match the schema: %s", strings.Join(found, "; "))
}

// violations appends the innermost causes, each with its place in the payload.
func violations(found []string, err *jsonschema.ValidationError) []string {
	for _, cause := range err.Causes {
		found = violations(found, cause)
	}
	if len(err.Causes) > 0 {
		return found
	}
	var place jsontext.Pointer
	for _, step := range err.InstanceLocation {
		place = place.AppendToken(step)
	}
	if place == "" {
		return append(found, fmt.Sprintf("at the top level: %.300s", describe(err.ErrorKind)))
	}
	return append(found, fmt.Sprintf("at %.200q: %.300s", place, describe(err.ErrorKind)))
}

// describe words the limits on numbers itself, because the library rounds them in its messages.
func describe(k jsonschema.ErrorKind) string {
	limit := func(got *big.Rat, relation string, want *big.Rat) string {
		return fmt.Sprintf("%s: got %s, want %s %s", k.KeywordPath()[0], decimal(got), relation, decimal(want))
	}
	switch k := k.(type) {
	case *kind.Minimum:
		return limit(k.Got, "at least", k.Want)
	case *kind.Maximum:
		return limit(k.Got, "at most", k.Want)
	case *kind.ExclusiveMinimum:
		return limit(k.Got, "more than", k.Want)
	case *kind.ExclusiveMaximum:
		return limit(k.Got, "less than", k.Want)
	case *kind.MultipleOf:
		return limit(k.Got, "a multiple of", k.Want)
	}
	return strings.TrimPrefix((&jsonschema.ValidationError{ErrorKind: k}).Error(), "at '': ")
}

func decimal(n *big.Rat) string {
	digits, _ := n.FloatPrec()
	return n.FloatString(digits)
}
