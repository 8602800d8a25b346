package engine

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/jsondoc"
)

// Source says which of a queue's messages are jobs of one type.
//
// A selector names a part of a message: a JSON Pointer into the body ("/id"), "header:NAME",
// "message_id" or "routing_key". Numbers and booleans are read as their text.
type Source struct {
	// Queue is used as it is if it exists, and is otherwise declared as a quorum queue.
	Queue string
	// Key lists the selectors that make up the key. The default is "message_id".
	Key []string
	// Tenant is the selector of the tenant, if there is one.
	Tenant string
	// OrderKey is the selector of the order key, if there is one. Jobs that share it run one at a time, in
	// the order of the queue, provided that the queue has a single active consumer.
	OrderKey string
	// Priority is that of every job from this source.
	Priority int
	// When gives the values that selectors must have. A message becomes a job of every type whose
	// When it meets. One type on a queue may have none, and takes what no other wants.
	When map[string]string
	// Bindings tie the queue to exchanges that exist.
	Bindings []Binding
	// IgnoreUnmatched drops the queue's messages that no type wants. By default each is kept as a
	// failed job.
	IgnoreUnmatched bool
}

// sources are the compiled Sources of one queue. Their pointers are read in one pass over the body.
type sources struct {
	all      []source
	pointers []jsondoc.Pointer
	ignore   bool
}

type source struct {
	typ           string
	key           []selector
	tenant, order *selector
	priority      int
	when          []condition
}

type condition struct {
	selector
	value string
}

type selector struct {
	text string
	read func(m *Message, picked []jsontext.Value) (string, bool)
}

// Consume makes a queue's messages jobs of a type.
func (e *Engine) Consume(typ string, s Source) error {
	return e.amend(func() error {
		if err := checkQueue(s.Queue, s.Bindings); err != nil {
			return err
		}
		in := e.inlets[s.Queue]
		if in == nil {
			in = &inlet{queue: s.Queue}
		} else if in.router != nil {
			return fmt.Errorf("queue %q is consumed twice: a routing function must have it to itself", s.Queue)
		}
		if err := in.sources.add(typ, s); err != nil {
			return fmt.Errorf("job type %q on queue %q: %w", typ, s.Queue, err)
		}
		in.ordered = in.ordered || s.OrderKey != ""
		in.bindings, e.inlets[s.Queue] = append(in.bindings, s.Bindings...), in
		return nil
	})
}

func (ss *sources) add(typ string, s Source) (err error) {
	compile := func(text string) selector {
		sel, invalid := ss.selector(text)
		err = errors.Join(err, invalid)
		return sel
	}
	src := source{typ: typ, priority: s.Priority, key: column(s.Key, compile)}
	if len(s.Key) == 0 {
		src.key = []selector{compile("message_id")}
	}
	if s.Tenant != "" {
		src.tenant = new(compile(s.Tenant))
	}
	if s.OrderKey != "" {
		src.order = new(compile(s.OrderKey))
	}
	err = errors.Join(err, new(job).rank("", s.Priority))
	for _, text := range slices.Sorted(maps.Keys(s.When)) {
		src.when = append(src.when, condition{compile(text), s.When[text]})
	}
	for _, other := range ss.all {
		if other.when == nil && src.when == nil {
			return fmt.Errorf("%q takes every message of that queue too: give one of them a when, or a queue of its own", other.typ)
		}
	}
	if err == nil {
		ss.all, ss.ignore = append(ss.all, src), ss.ignore || s.IgnoreUnmatched
	}
	return err
}

func (ss *sources) selector(text string) (selector, error) {
	s := selector{text: text}
	header, isHeader := strings.CutPrefix(text, "header:")
	switch {
	case text == "message_id":
		s.read = func(m *Message, _ []jsontext.Value) (string, bool) { return m.MessageID, true }
	case text == "routing_key":
		s.read = func(m *Message, _ []jsontext.Value) (string, bool) { return m.RoutingKey, true }
	case isHeader && header != "":
		s.read = func(m *Message, _ []jsontext.Value) (string, bool) {
			value, ok := m.Headers[header]
			return value, ok
		}
	case strings.HasPrefix(text, "/"):
		pointer, err := jsondoc.ParsePointer(text)
		if err != nil {
			return s, err
		}
		i := len(ss.pointers)
		ss.pointers = append(ss.pointers, pointer)
		s.read = func(_ *Message, picked []jsontext.Value) (string, bool) {
			if picked == nil {
				return "", false
			}
			value, ok := jsondoc.Text(picked[i])
			return asText(value), ok
		}
	default:
		return s, fmt.Errorf(`%q selects nothing: use a JSON Pointer such as "/id", "header:NAME", "message_id" or "routing_key"`, text)
	}
	return s, nil
}

func (ss *sources) route(m *Message) (routes []routed) {
	var picked []jsontext.Value
	var unreadable error
	if ss.pointers != nil {
		if picked, unreadable = jsondoc.Pick(m.Body, ss.pointers); unreadable != nil {
			picked = nil
		}
	}
	var fallback *source
	undecided := false // a When needed the body, and could not read it
	for i := range ss.all {
		src := &ss.all[i]
		if src.when == nil {
			fallback = src
			continue
		}
		met, blind := src.wants(m, picked)
		if met {
			routes = append(routes, src.route(m, picked, unreadable))
		}
		undecided = undecided || blind
	}
	switch {
	case routes != nil:
		return routes
	case fallback != nil:
		return []routed{fallback.route(m, picked, unreadable)}
	case undecided:
		return []routed{{err: fmt.Errorf("no handler matches the message, whose body is not JSON: %w", unreadable)}}
	case ss.ignore:
		return nil
	}
	return []routed{{err: fmt.Errorf("no handler matches the message from queue %q", m.Queue)}}
}

// wants reports whether the message meets the When, or whether only an unreadable body is in the way.
func (src *source) wants(m *Message, picked []jsontext.Value) (met, blind bool) {
	for _, c := range src.when {
		if picked == nil && strings.HasPrefix(c.text, "/") {
			blind = true
		} else if value, ok := c.read(m, picked); !ok || value != c.value {
			return false, false
		}
	}
	return !blind, blind
}

// keyEscaper keeps ("a:b", "c") and ("a", "b:c") apart. Stored keys depend on it.
var keyEscaper = strings.NewReplacer(`\`, `\\`, `:`, `\:`)

func (src *source) route(m *Message, picked []jsontext.Value, unreadable error) routed {
	r := routed{Type: src.typ, Priority: src.priority}
	read := func(what string, s selector) string {
		value, _ := s.read(m, picked)
		switch {
		case value != "" || r.err != nil:
		case unreadable != nil && strings.HasPrefix(s.text, "/"):
			r.err = fmt.Errorf("the message has no %s at %s, because its body is not JSON: %w", what, s.text, unreadable)
		default:
			r.err = fmt.Errorf("the message has no %s: %s is missing, empty or not a plain value", what, s.text)
		}
		return value
	}
	if src.tenant != nil {
		r.Tenant = read("tenant", *src.tenant)
	}
	if src.order != nil {
		r.OrderKey = read("order key", *src.order)
	}
	if len(src.key) == 1 {
		r.Key = read("key", src.key[0])
	} else {
		r.Key = strings.Join(column(src.key, func(s selector) string { return keyEscaper.Replace(read("key", s)) }), ":")
	}
	return r
}
