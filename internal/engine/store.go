package engine

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/onceward/onceward/internal/sqltext"
)

// Driver is a database. It holds the SQL of each Op in one dialect, and no policy.
type Driver interface {
	// Dialect says how to read the SQL that handlers write.
	Dialect() sqltext.Dialect
	// Writers is the number of write transactions that can be open at once.
	Writers() int
	// Migrations are the scripts that build the schema, oldest first. Each sets the version that it reaches.
	Migrations() []string
	// Acquire waits for a connection.
	Acquire(ctx context.Context, use Use) (Conn, error)
	// Classify says what an error means. One that it does not know is Refused.
	Classify(err error) Fault
}

// Use is what a connection is wanted for.
type Use int

const (
	// Read never waits for a writer.
	Read Use = iota
	// Write runs one transaction.
	Write
	// Beat is Write on a connection that other work cannot exhaust. It has one user at a time.
	Beat
	// LastBeat is Beat, and gives that connection up on release.
	LastBeat
)

// Runner executes statements.
type Runner interface {
	// Run executes stmts in order, in as few round trips as it can. It stops at the first that
	// fails, and returns that statement's index with the error.
	Run(ctx context.Context, stmts []Stmt) (int, error)
}

// Conn is a connection that belongs to its holder until Release.
type Conn interface {
	Runner
	// Broken reports whether the connection has died.
	Broken() bool
	// Release rolls back whatever is open and gives the connection back.
	Release()
}

// Stmt is one Op with its arguments.
//
// An argument of the engine's own is a string, int64, bool, []byte, ID or Instant, or a column: a
// slice of one of those. The columns of a statement have one length, never zero, and the statement
// applies to each row of them. A nil []byte, a zero ID and a zero Instant are NULL.
type Stmt struct {
	Op   Op
	Args []any
	// SQL is the text of OpUser and OpScript, and the name in OpSavepoint and OpRollbackTo.
	SQL string
	// Mode is the argument of OpBegin.
	Mode *Mode
	// Scan receives each row of the result.
	Scan func(Row) error
	// Affected is set for OpUser: the rows that the statement changed or, for a query, returned.
	Affected int64

	owner *job
	want  int64
}

// Row is one row of a result. It scans into the types that Stmt lists, and a NULL into a
// []byte, an ID or an Instant.
type Row interface {
	Scan(dest ...any) error
}

// Mode describes a write transaction. Its isolation is read committed or a single writer's.
type Mode struct {
	Lock Lock
	// LockWait limits each wait for a row, StatementLimit each statement, and IdleLimit the silence
	// of this process in mid-transaction. Zero sets no limit.
	LockWait, StatementLimit, IdleLimit time.Duration
	// Relaxed lets the commit return before it is on disk, for writes that are safe to lose.
	Relaxed bool
}

// Lock is a lock on the whole namespace, held until the transaction ends.
type Lock int64

// Groups take Shared, or Exclusive to run one after another. Schema, for migrations, and Naming,
// for the names of types, are separate locks.
const (
	NoLock Lock = iota
	Shared
	Exclusive
	Schema
	Naming
)

// Fault is the meaning of a database error.
type Fault int

const (
	// Refused is the statement's own fault: a constraint, its syntax, its arguments.
	Refused Fault = iota
	// Slow is a statement that ran out of time.
	Slow
	// Contended is a lock that was not granted, a deadlock or a serialization failure.
	Contended
	// Down is a database that cannot do the work now: unreachable, full, read-only.
	Down
	// Lost is a connection that the database ended.
	Lost
	// Network is a broken connection, with nothing in the error to show that it was the database's.
	Network
)

func (f Fault) broken() bool { return f == Lost || f == Network }

// DefaultNamespace names a store's tables unless the user chooses otherwise.
const DefaultNamespace = "onceward"

var namespace = regexp.MustCompile(`^[a-z][a-z0-9_]{0,39}$`)

// CheckNamespace refuses a name that could not stand in SQL as it is.
func CheckNamespace(name string) error {
	if !namespace.MatchString(name) {
		return fmt.Errorf("%.60q cannot be a namespace: use a lower-case letter, then up to 39 more, digits or _", name)
	}
	return nil
}
