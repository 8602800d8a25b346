package engine

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Route is the job that a message stands for.
type Route struct {
	Type, Key, Tenant string
	// OrderKey makes the jobs that share it run one at a time, in the order of the queue.
	OrderKey string
	Priority int
}

// inlet is a queue and the rules that turn its messages into jobs: sources, or a router.
type inlet struct {
	queue    string
	bindings []Binding
	ordered  bool
	router   func(*Message) (Route, error)
	sources  sources
}

// routed is a Route, or as much of one as was found with the reason why it is no good.
type routed struct {
	Route
	err error
}

// Route gives a queue's messages to a routing function.
func (e *Engine) Route(queue string, ordered bool, router func(*Message) (Route, error), bindings []Binding) error {
	return e.amend(func() error {
		if e.inlets[queue] != nil {
			return fmt.Errorf("queue %q is consumed twice: a routing function must have it to itself", queue)
		}
		if err := checkQueue(queue, bindings); err != nil {
			return err
		}
		e.inlets[queue] = &inlet{queue: queue, bindings: bindings, router: router, ordered: ordered}
		return nil
	})
}

func checkQueue(queue string, bindings []Binding) error {
	if queue == "" {
		return errors.New("the queue to consume has no name")
	}
	err := checkName("queue's name", queue)
	for _, b := range bindings {
		if b.Exchange == "" {
			return fmt.Errorf("a binding of queue %q names no exchange", queue)
		}
		err = errors.Join(err, checkName("exchange", b.Exchange), checkName("routing key", b.RoutingKey))
	}
	return err
}

func (in *inlet) route(m *Message) []routed {
	if in.router == nil {
		return in.sources.route(m)
	}
	var r routed
	r.err = Contain(func() (err error) { r.Route, err = in.router(m); return err })
	if errors.Is(r.err, ErrIgnore) {
		return nil
	}
	return []routed{r}
}

// jobsFor routes a message. Where that fails, the job is a dead letter.
func (e *Engine) jobsFor(in *inlet, m *Message) []*job {
	return column(in.route(m), func(r routed) *job {
		k := e.kind(r.Type)
		if k == nil {
			k = &Kind{}
			// SQL may submit a type that only another process knows, or will know.
			if invalid := checkTypeName(r.Type); in == sqlInlet && invalid == nil {
				k.Name, k.first = r.Type, e.names.first(r.Type)
			} else if r.err == nil {
				r.err = e.unknown(r.Type)
			}
		}
		var j *job
		if r.err == nil {
			j, r.err = newJob(k, r.Tenant, r.Key, m.Body)
		}
		if r.err == nil && r.OrderKey != "" && !in.ordered {
			r.err = errors.New("the route has an order key, and the queue is not consumed in order")
		}
		if r.err == nil {
			r.err = j.rank(r.OrderKey, r.Priority)
		}
		if r.err != nil {
			if j = (&job{typ: k.Name, kind: k, payload: m.Body}).bury(r.err); checkTenant(r.Tenant) == nil {
				j.tenant = r.Tenant
			}
		}
		j.message = m
		return j
	})
}

// cleanMessage makes every property text, so that a stored message routes as it did on arrival.
func cleanMessage(m *Message) *Message {
	for _, s := range []*string{&m.Exchange, &m.RoutingKey, &m.MessageID, &m.ContentType, &m.Type} {
		*s = asText(*s)
	}
	for name, value := range m.Headers {
		if !isText(name) || !isText(value) {
			delete(m.Headers, name)
			m.Headers[asText(name)] = asText(value)
		}
	}
	if m.Timestamp.After(latest) || m.Timestamp.Before(time.Unix(0, 0)) {
		m.Timestamp = time.Time{}
	}
	return m
}

func asText(s string) string {
	if isText(s) {
		return s
	}
	return "hex:" + hex.EncodeToString([]byte(s))
}

// A dead letter that is retried is due as a job of its queue's rerouter, so that only a process
// which consumes that queue claims it.
const rerouterPrefix = "@"

func isRerouter(name string) bool { return strings.HasPrefix(name, rerouterPrefix) }

// runnableKinds are the types that this process can run. The caller holds e.mu.
func (e *Engine) runnableKinds() []*Kind {
	kinds := []*Kind{e.rerouter(sqlInlet)}
	for _, in := range e.inlets {
		kinds = append(kinds, e.rerouter(in))
	}
	for _, k := range e.kinds {
		if k.Handler != nil {
			kinds = append(kinds, k)
		}
	}
	return kinds
}

// rerouter routes a dead letter afresh, and submits what comes of it through the fence.
func (e *Engine) rerouter(in *inlet) *Kind {
	return (&Kind{Name: rerouterPrefix + in.queue, MaxAttempts: 1, Handler: func(_ context.Context, r *Run) error {
		jobs := e.jobsFor(in, r.Message)
		for _, j := range jobs {
			if j.key == "" {
				return errors.New(j.next.reason)
			}
		}
		return r.passOn(jobs)
	}}).withDefaults()
}

// passOn submits the jobs that the running one stands for, and names them in its result.
func (r *Run) passOn(jobs []*job) error {
	for _, j := range jobs {
		r.follow(j, nil)
	}
	result, err := json.Marshal(map[string][]ID{"routed_to": column(jobs, jobID)})
	r.SetResult(result)
	return err
}
