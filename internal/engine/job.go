package engine

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/jsondoc"
)

// Status is where a job stands.
type Status string

// The statuses. The public package documents them.
const (
	Pending   Status = "pending"
	Retrying  Status = "retrying"
	Completed Status = "completed"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

var statuses = []Status{Pending, Retrying, Completed, Failed, Cancelled}

// Ended reports whether a job with this status will stay as it is unless someone retries it.
func (s Status) Ended() bool { return s != Pending && s != Retrying }

// job is a job on its way to a commit. One goroutine at a time owns it, and hands it on.
type job struct {
	id          ID
	tenant, key string // the key is empty for a dead letter
	kind        *Kind
	payload     []byte
	size        int64 // of a payload that was not loaded
	fingerprint []byte
	message     *Message
	// reread gives a stored payload as the submitter's type would have written it.
	reread func(stored []byte) ([]byte, error)

	// Who waits for the commit, and what the job holds until then.
	settler     Settler
	redelivered bool
	ticket      *ticket
	unstored    error // why a submission was given up
	claim       int64 // zero unless this process has claimed the job's due row
	worker      *worker
	followers   []*job // copies of the message that wait for this one
	leads       bool

	tally
	effects effects
	// absorbed marks a delivery of a job that is stored already: it is only counted.
	absorbed bool
	// next is the outcome to commit.
	next outcome

	// What the current transaction has found. None of it survives a rollback.
	try      outcome
	fenced   Instant
	won      bool
	standing standing

	// What earlier transactions have shown.
	apart  bool // it must not share a transaction
	unsure bool // one of them may have committed
	losses int  // connections lost under its statements
	waits  int  // times that it has waited alone in vain
}

// tally is what a job carries from one run to the next.
type tally struct {
	attempts int64   // runs whose outcome was committed
	spent    int64   // failures since it was submitted or last retried by hand
	crashes  int64   // processes that died under it since its last outcome
	since    Instant // when it first began to run
}

// newJob returns a pending job that holds its key.
func newJob(k *Kind, tenant, key string, payload []byte) (*job, error) {
	if key == "" {
		return nil, fmt.Errorf("%w: the key is missing", ErrInvalid)
	}
	if err := checkName("key", key); err != nil {
		return nil, err
	}
	if err := checkName("tenant", tenant); err != nil {
		return nil, err
	}
	return &job{
		id: JobID(tenant, k.Name, key), tenant: tenant, key: key, kind: k,
		payload: payload, fingerprint: jsondoc.Fingerprint(payload, k.Compare),
		next: outcome{status: Pending},
	}, nil
}

const maxName = 255

func checkName(what, name string) error {
	if len(name) > maxName {
		return fmt.Errorf("%w: the %s has %d bytes, and the limit is %d", ErrInvalid, what, len(name), maxName)
	}
	if !isText(name) {
		return fmt.Errorf("%w: the %s is not UTF-8 text, or holds a NUL", ErrInvalid, what)
	}
	return nil
}

func isText(s string) bool { return utf8.ValidString(s) && strings.IndexByte(s, 0) < 0 }

// bury turns a message into a dead letter: a failed job of its own, which holds no key.
func (j *job) bury(cause error) *job {
	j.id, j.key, j.fingerprint = randomID(), "", nil
	j.effects, j.tally, j.unsure = effects{}, tally{}, false
	j.next = outcome{status: Failed, reason: errorText(cause)}
	return j
}

// stored is the payload and origin to write with this outcome. A claimed job's are there already,
// and a message that succeeds at once leaves neither.
func (j *job) stored() (payload, origin []byte) {
	if j.claim != 0 || j.try.status == Completed {
		return nil, nil
	}
	if j.message != nil {
		origin, _ = json.Marshal(j.message) // cleanMessage has left only values that encode
	}
	if j.payload == nil {
		return []byte{}, origin
	}
	return j.payload, origin
}

// parseOrigin reads what stored wrote.
func parseOrigin(origin, body []byte) (*Message, error) {
	if len(origin) == 0 {
		return nil, nil
	}
	m := &Message{Body: body}
	if err := json.Unmarshal(origin, m); err != nil {
		return nil, fmt.Errorf("reading a stored message's properties: %w", err)
	}
	return m, nil
}

// weight is roughly the bytes that the job adds to a transaction.
func (j *job) weight() int {
	if j.next.status == Completed {
		return j.effects.size
	}
	return len(j.payload)
}

func jobID(j *job) ID { return j.id }

func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for i, item := range items {
		if keep(item) {
			if kept == nil {
				kept = make([]T, 0, len(items)-i)
			}
			kept = append(kept, item)
		}
	}
	return kept
}
