// Package worker is the crash lab's child process: a real App that reports each boundary it passes
// and stops or exits at the one it is told to. It is the only code in the binary that rigs an engine.
package worker

import (
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
)

const (
	// JobType is the one job type of the lab.
	JobType = "credit"
	// ExitCode is how a worker ends at a Trap with Exit.
	ExitCode = 86
	// Beat is the workers' heartbeat, five times the product's, so that a takeover is soon over.
	Beat = 200 * time.Millisecond
)

// Credit is a job's payload. Its effect is one row with Op and Amount.
type Credit struct {
	Op     string `json:"op"`
	Amount int64  `json:"amount"`
	// Account is the order key, in a run that has them.
	Account string `json:"account,omitempty"`
	// FailOnce makes the first attempt queue its write and then return an error.
	FailOnce bool `json:"fail_once,omitempty"`
}

// Spec is the first thing that a worker reads from descriptor 3. Orders follow.
type Spec struct {
	Database Database
	Brokers  []string
	// Queue is consumed, if there are Brokers.
	Queue string
	// Roles are all of them if there are none.
	Roles []onceward.Role
	Traps []Trap
	Flaw  Flaw
	// Receiver is a URL that the handler calls, with the job's id as Idempotency-Key.
	Receiver string
	// Live makes the handler write on the job's transaction. Such a worker has no rig, and so no Traps,
	// since a probe keeps transactions from being chained.
	Live bool
}

// A Trap springs once, when a job reaches a point. It holds all that reach the point until a release.
type Trap struct {
	At engine.Point
	// Outcome, at a point inside a transaction, is the status that the job is being given.
	Outcome engine.Status
	// Exit ends the process there, with no clean-up, instead of holding it.
	Exit bool
}

// An Order has one field set.
type Order struct {
	Arm     *Trap
	Release bool
	// LimitFiles makes writes past this offset of any file fail. A negative one lifts the limit.
	LimitFiles *int64
}

// What a worker reports beside the engine's own points.
const (
	Ready   engine.Point = "ready"   // it is running, and subscribed to its queues
	Obeyed  engine.Point = "obeyed"  // an Order has been carried out
	Ran     engine.Point = "ran"     // the handler was called
	Held    engine.Point = "held"    // a Trap has sprung
	Logged  engine.Point = "logged"  // the App wrote a line to its log
	Flawed  engine.Point = "flawed"  // a Flaw has acted
	Opened  engine.Point = "opened"  // a Live handler has its transaction
	Chained engine.Point = "chained" // its connection came from the transaction before, and not from the pool
)

// A Report is one line of what a worker writes to descriptor 4.
type Report struct {
	At    time.Time
	Point engine.Point
	engine.Sighting
	Text string `json:",omitempty"`
}
