package engine

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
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
	typ         string
	// kind is what runs the job. It is typ's, except for a dead letter that is being retried.
	kind        *Kind
	payload     []byte
	size        int64 // of a payload that was not loaded
	fingerprint []byte
	message     *Message
	orderKey    string
	lineID      ID
	place       int64 // in its line, once it has one
	priority    int64
	trace       string
	holder      ID     // the job whose key a dead letter conflicts with
	correction  []byte // a payload to replace the stored one
	// was and cause are as stored, and empty for a job that is not.
	was     Status
	cause   string
	arrived Instant
	endSpan func(outcome, failure string)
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
	finished    signal // set for a suspect
	leads       bool

	tally
	effects effects
	// absorbed marks a delivery of a job that is stored already: it is only counted.
	absorbed bool
	// next is the outcome to commit.
	next outcome

	// What the current transaction has found. None of it survives a rollback.
	try      outcome
	created  Instant
	won      bool
	standing standing

	// What earlier transactions have shown.
	apart  bool // it must not share a transaction
	unsure bool // one of them may have committed
	losses int  // connections lost under its statements
	waits  int  // times that it has waited alone in vain
	// cancelled is set once one of its statements has been cancelled before its time was up.
	cancelled bool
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
	if err := checkTenant(tenant); err != nil {
		return nil, err
	}
	return &job{
		id: JobID(tenant, k.first, key), tenant: tenant, key: key, typ: k.Name, kind: k,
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

func checkTenant(tenant string) error {
	if tenant == AllTenants {
		return fmt.Errorf("%w: a tenant cannot be named %q", ErrInvalid, tenant)
	}
	return checkName("tenant", tenant)
}

// The range of priorities. Each is a range of the index on due rows, which is why they are few.
const (
	MinPriority = -2
	MaxPriority = 2
)

// rank sets where the job stands among others.
func (j *job) rank(orderKey string, priority int) error {
	if priority < MinPriority || priority > MaxPriority {
		return fmt.Errorf("%w: the priority must be from %d to %d", ErrInvalid, MinPriority, MaxPriority)
	}
	if err := checkName("order key", orderKey); err != nil {
		return err
	}
	j.orderKey, j.priority = orderKey, int64(priority)
	return nil
}

func isText(s string) bool { return utf8.ValidString(s) && strings.IndexByte(s, 0) < 0 }

// bury turns a message into a dead letter: a failed job of its own, which holds no key.
func (j *job) bury(cause error) *job {
	if errors.Is(cause, ErrConflict) {
		j.holder = j.id
	}
	j.id, j.key, j.fingerprint = randomID(), "", nil
	j.orderKey, j.lineID, j.priority = "", ID{}, 0
	j.effects, j.tally, j.unsure = effects{}, tally{}, false
	j.next = outcome{status: Failed, reason: errorText(cause)}
	return j
}

// extras is what few jobs have, stored as JSON so that the others pay nothing for it.
type extras struct {
	Message  *Message `json:"message,omitzero"`
	OrderKey string   `json:"order_key,omitzero"`
	Priority int64    `json:"priority,omitzero"`
	Trace    string   `json:"traceparent,omitzero"`
	Holder   ID       `json:"conflicts_with,omitzero"`
}

// slim reports a message that succeeds at once, and so leaves no payload.
func (j *job) slim() bool { return j.claim == 0 && j.try.status == Completed && !j.kind.KeepMessages }

// stored is the payload and extras to write with this outcome. A claimed job's are there already.
func (j *job) stored() (payload, encoded []byte) {
	if j.claim != 0 || j.slim() {
		return nil, nil
	}
	if x := (extras{j.message, j.orderKey, j.priority, j.trace, j.holder}); x != (extras{}) {
		encoded, _ = json.Marshal(&x, jsontext.AllowInvalidUTF8(true)) // cleanMessage has left only values that encode
	}
	if j.payload == nil {
		return []byte{}, encoded
	}
	return j.payload, encoded
}

func parseExtras(encoded, payload []byte) (x extras, err error) {
	if len(encoded) == 0 {
		return x, nil
	}
	if err := json.Unmarshal(encoded, &x); err != nil {
		return x, fmt.Errorf("reading a stored job's properties: %w", err)
	}
	if x.Message != nil {
		x.Message.Body = payload
	}
	return x, nil
}

// restore reads what stored wrote.
func (j *job) restore(encoded []byte) error {
	x, err := parseExtras(encoded, j.payload)
	j.message, j.orderKey, j.priority, j.trace = x.Message, x.OrderKey, x.Priority, x.Trace
	return err
}

// weight is roughly the bytes that the job adds to a transaction.
func (j *job) weight() int {
	if j.next.status == Completed {
		return j.effects.size
	}
	return len(j.payload)
}

func jobID(j *job) ID { return j.id }
