package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/lab/worker"
	"github.com/onceward/onceward/internal/servers"
)

// A fleet is two unrigged `serve` processes, behind a client that takes them in turn.
type fleet struct {
	s      *stage
	config string
	client *http.Client
	slots  [2]slot
	turn   atomic.Uint64
}

// A slot is an address, and the process that serves it now.
type slot struct {
	address string
	actor   *actor
	up      atomic.Bool
	// open counts the requests that await an answer.
	open atomic.Int64
}

// newFleet starts processes whose handler runs these statements.
func (s *stage) newFleet(statements ...string) *fleet {
	f := &fleet{s: s, config: s.box.Path("onceward.toml"), client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 128}}}
	s.must(s.box.Write(f.config, s.serveConfig(statements)))
	s.atEnd(func() error {
		f.client.CloseIdleConnections()
		return nil
	})
	s.traffic.store = f.post
	for i := range f.slots {
		var err error
		f.slots[i].address, err = servers.FreeAddress()
		s.must(err)
		f.start(i)
	}
	return f
}

func (s *stage) serveConfig(statements []string) string {
	config := fmt.Sprintf("namespace = %q\n", s.db.Namespace)
	for _, statement := range statements {
		config += fmt.Sprintf("[[handlers.%s.sql]]\nrun = %q\n", worker.JobType, s.db.expand(statement))
	}
	if s.queues == nil {
		return config
	}
	config += fmt.Sprintf("[handlers.%s.consume]\nqueue = %q\n", worker.JobType, s.queues.messages)
	if s.ordered {
		config += "order_key = \"/account\"\n"
	}
	return config
}

// start fills a slot, and waits until the process takes both requests and messages.
func (f *fleet) start(i int) {
	s, slot := f.s, &f.slots[i]
	env := []string{"ONCEWARD_DATABASE=" + s.db.URL, "ONCEWARD_LISTEN=" + slot.address}
	if s.queues != nil {
		env = append(env, "ONCEWARD_BROKER="+s.queues.urls[0])
	}
	slot.actor = s.spawn(fmt.Sprint("serve ", i+1), child.Command{Args: []string{"serve", "--config", f.config}, Env: env})
	s.await(slot.actor.name+" is ready", func() bool {
		ctx, cancel := context.WithTimeout(s.ctx, callLimit)
		defer cancel()
		status, _, _ := f.request(ctx, http.MethodGet, "http://"+slot.address+"/readyz", "", nil)
		return status == http.StatusOK
	})
	slot.up.Store(true)
	living := 0
	for i := range f.slots {
		if a := f.slots[i].actor; a != nil && a.Alive() {
			living++
		}
	}
	subscriptions := 2 * living
	if s.ordered {
		subscriptions = living + 1 // the broker does not count a consumer that waits to be the active one
	}
	s.await(slot.actor.name+" has subscribed", func() bool {
		_, consumers := s.queued()
		return s.queues == nil || consumers >= subscriptions
	})
}

// kill records what the process had in hand, as far as that shows from outside.
func (f *fleet) kill(i int) {
	const claims = "SELECT count(*) FROM {due} WHERE owner IN (SELECT id FROM {processes} WHERE pid = $1)"
	s, slot := f.s, &f.slots[i]
	slot.actor.doomed = true
	slot.up.Store(false)
	requests := int(slot.open.Load())
	s.must(slot.actor.Kill())
	claimed := s.ask[int](claims, slot.actor.PID())
	slot.actor.event(evidence.Kill, fmt.Sprintf("pid %d; requests open: %d, jobs claimed: %d", slot.actor.PID(), requests, claimed))
	s.Count(countKills, 1)
	s.Count(countTelling, min(requests+claimed, 1))
	s.Count("HTTP requests open at a kill", requests)
	s.Count("claimed jobs found after a kill", claimed)
}

type submission struct {
	Type     string `json:"type"`
	Payload  op     `json:"payload"`
	OrderKey string `json:"order_key,omitempty"`
}

// post makes one try at submitting a job.
func (f *fleet) post(ctx context.Context, o op) error {
	turn := f.turn.Add(1)
	slot := &f.slots[turn%2]
	if !slot.up.Load() {
		slot = &f.slots[(turn+1)%2]
	}
	slot.open.Add(1)
	defer slot.open.Add(-1)
	job, _ := json.Marshal(submission{worker.JobType, o, o.Account}) // strings and numbers always encode
	status, answer, err := f.request(ctx, http.MethodPost, "http://"+slot.address+"/api/v1/jobs", o.Op, job)
	switch {
	case err != nil || status == http.StatusAccepted || status == http.StatusOK:
		return err
	case status == http.StatusServiceUnavailable:
		return fmt.Errorf("%s: %s", o.Op, answer)
	}
	return refusal{fmt.Errorf("%s: status %d: %s", o.Op, status, answer)}
}

func (f *fleet) request(ctx context.Context, method, url, key string, body []byte) (status int, answer []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Idempotency-Key", key)
	response, err := f.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}
