package engine

// Op names a statement that every store provides. Each comment gives the arguments, with columns
// in brackets, and after the arrow the rows that come back, in any order unless one is stated.
//
// The tables behind them:
//
//	meta       the schema's version and the installation's name
//	jobs       one row for each key: the inbox, and the only source of status
//	due        one row for each job that has yet to run, with the claim on it
//	failures   the reason for each failure
//	lines      one row for each order key that is in use
//	types      pauses and rates
//	names      the first name of each type, and the types of each program and queue
//	schedules  the latest tick of each
//	counts     totals and minutes, with count_log for what is not yet folded into them
//	outbox     events that the broker has not confirmed
//	intake     submissions from SQL that have not become jobs
//	processes  one heartbeat for each running process
type Op int

// Transactions and the schema.
const (
	// OpUser is a statement that a handler queued.
	OpUser Op = iota
	// OpScript is any number of statements with no arguments.
	OpScript
	// OpBegin opens a write transaction.
	OpBegin
	// OpCommit fails unless the transaction really commits.
	OpCommit
	// OpRelax makes the open transaction Relaxed.
	OpRelax
	// OpSavepoint sets a savepoint.
	OpSavepoint
	// OpRollbackTo returns to a savepoint, and fails if the transaction did not survive.
	OpRollbackTo
	// OpEnter and OpLeave surround the engine's work in a caller's transaction. After a failure, OpUndo
	// in place of OpLeave makes sure that no part of that work can commit.
	OpEnter
	OpLeave
	OpUndo
	// OpInstalled → 1 if the schema exists, else 0.
	OpInstalled
	// OpVersion → version, installation.
	OpVersion
	// OpHidden → an application's table that the schema hides from it, if there is one.
	OpHidden
)

// Jobs. An outcome is the columns status, attempts, cause, finished, payload and extras. A job's shelf
// stands for its tenant, type and status.
const (
	// OpInsert takes keys, in the order given, and skips those that are taken:
	// [id, tenant, type, key, fingerprint, result, shelf, outcome, created] → id.
	OpInsert Op = iota + 100
	// OpInsertDone is OpInsert for jobs that complete at their first attempt and keep no payload:
	// [id, tenant, type, key, fingerprint, result, shelf], now → id.
	OpInsertDone
	// OpSettle records outcomes. A NULL payload or extras leaves the stored one: [id, result, shelf, outcome].
	OpSettle
	// OpCorrect replaces a payload, and keeps the first as the original: id, payload.
	OpCorrect
	// OpCount adds to duplicates: [id, n].
	OpCount
	// OpFail adds to failures: [id, attempt, error], now.
	OpFail
	// OpFingerprints: [id] → id, fingerprint.
	OpFingerprints
	// OpBodies: [id] → id, tenant, type, key, cause, payload, extras.
	OpBodies
	// OpLock locks jobs: [id] → id, tenant, type, key, status, attempts, cause, extras, the payload's
	// size or -1.
	OpLock
	// OpRecords: [id] → id, tenant, type, key, status, attempts, duplicates, payload, original, extras,
	// result, created, finished, due time, owner, the head of its line if it is waiting.
	OpRecords
	// OpFailures: [id] → id, attempt, time, error; oldest first for each job.
	OpFailures
	// OpNewest finds a range's newest jobs before a position, whose latest error contains a text or has
	// it as its cause, and which have a cause; an empty one of these selects all:
	// tenant, type, status, since, until, text, cause, created, id, limit, shelf → id, created, size.
	OpNewest
	// OpOldest is OpNewest in the other direction.
	OpOldest
	// OpKeyed is OpNewest for one job: tenant, type, status, since, until, text, cause, id.
	OpKeyed
	// OpPurge removes those with a status that ended before a time, skipping locked ones:
	// [id], status, time → id.
	OpPurge
	// OpStrip is OpPurge for their payloads, extras and results, and returns nothing.
	OpStrip
	// OpForgetFailures: [id].
	OpForgetFailures
)

// Due rows. The owner of one is the process that claimed it, or unclaimed, suspect or waiting. Its
// shelf stands for its type.
const (
	// OpSchedule: [id, type, owner, priority, time, when to announce, attempt, spent, crashes, since,
	// size, line, place, shelf].
	OpSchedule Op = iota + 200
	// OpLockDue locks due rows: [id] → id, owner, place.
	OpLockDue
	// OpUnschedule removes due rows, whoever holds them: [id].
	OpUnschedule
	// OpRedeem removes the due rows that are still under these claims: [id, claim], process → id.
	OpRedeem
	// OpClaim claims the oldest rows of a range, skipping locked ones, until their sizes pass a budget.
	// It takes none of a paused type, sets since if that is NULL, and cancels the announcement:
	// process, claim, now, type, owner, priority, from, until, limit, budget, shelf
	// → id, time, attempt, spent, crashes, since, place, line.
	OpClaim
	// OpClaimNamed is OpClaim for particular unclaimed rows, and waits for their locks:
	// process, claim, now, type, [id, attempt, time].
	OpClaimNamed
	// OpClaims → owner, claim, once for each claim that is held.
	OpClaims
	// OpRelease gives up claims, skipping locked rows. It adds to their crashes, and a row that then has
	// as many as the threshold becomes suspect, with priority 0, or 1 if it has more:
	// crashes, threshold, [owner, claim].
	OpRelease
	// OpReleaseNamed is OpRelease for particular rows, in no line, that other processes hold:
	// crashes, threshold, process, [id, attempt, time].
	OpReleaseNamed
	// OpPeek finds each range's oldest row, in the order given:
	// from, [type, owner, priority, until, shelf] → type, owner, priority, its time; NULL or no row if there is none.
	OpPeek
)

// Lines, limits, names and schedules.
const (
	// OpLockLines locks lines in the order given, making any that are missing, and reserves places:
	// [line, places] → line, its last place; at least for those with places.
	OpLockLines Op = iota + 300
	// OpPromote makes each line's first job due if it is waiting: [line], now → type, priority.
	OpPromote
	// OpPromoteEvents does the same for events: [line], now.
	OpPromoteEvents
	// OpCloseLines removes the lines that have neither jobs nor events: [line].
	OpCloseLines
	// OpHead: line → its first job.
	OpHead
	// OpLockType locks a type's row, making it if need be: type → when its next job may start.
	OpLockType
	// OpRunning: a type's first name → how many of its jobs are claimed, under any of its names.
	OpRunning
	// OpPace: type, when its next job may start.
	OpPace
	// OpPause: type, paused.
	OpPause
	// OpPaused → type.
	OpPaused
	// OpNames → name, value.
	OpNames
	// OpName sets values, in the order given: [name, value].
	OpName
	// OpTick sets a schedule's latest tick if it has none, or if advance is set and the time is later:
	// schedule, time, advance → its latest tick.
	OpTick
)

// Counts. A count is the columns time, tenant, type, metric, cause and n.
const (
	// OpLogCounts appends to the log: [count].
	OpLogCounts Op = iota + 400
	// OpDrainCounts removes rows of the log, skipping locked ones: limit → count.
	OpDrainCounts
	// OpAddCounts adds to totals and minutes, in the order given: [count].
	OpAddCounts
	// OpPruneCounts removes the totals with a cause that are zero, and old minutes: the totals' time, oldest.
	OpPruneCounts
	// OpCounts sums, in one snapshot, the folded counts between two times and the log from the first on:
	// tenant or "*", from, until → count, with no tenant and each time cut to a minute.
	OpCounts
	// OpCounted: tenant or "*" → each tenant and type that has counts.
	OpCounted
)

// Relayed rows. A lease puts off the oldest rows whose time has come, skipping locked ones.
const (
	// OpLeaseNotices: from, now, lease, limit → id, type, attempt, time, size, place.
	OpLeaseNotices Op = iota + 500
	// OpAnnounce sets when an unclaimed row is next announced, skipping locked ones: [id, time], next.
	OpAnnounce
	// OpPublish adds events, numbered in the order given:
	// [message id, exchange, routing key, body, content type, headers, drop, line, next time], now.
	OpPublish
	// OpLeaseEvents takes those that were refused before, or the others: from, now, lease, limit, budget,
	// refused → seq, message id, exchange, routing key, body, content type, headers, drop, refusals, line.
	OpLeaseEvents
	// OpSent removes events: [seq].
	OpSent
	// OpUnsent keeps events: [seq, next time, refusals, error].
	OpUnsent
	// OpEventLine: seq → line.
	OpEventLine
	// OpOutbox: after, limit → seq, message id, exchange, routing key, size, refusals, error, created,
	// next time; in order.
	OpOutbox
	// OpOutboxSize: where to stop counting → events, refused events, the first one's creation, intake rows.
	OpOutboxSize
	// OpLeaseIntake: now, lease, limit, budget → seq, tenant, type, key, payload.
	OpLeaseIntake
	// OpTaken removes intake rows: [seq].
	OpTaken
	// OpPeekRelays: from, now → whether a row waits, as 1 or 0, among notices, new events, refused
	// events and intake.
	OpPeekRelays
)

// Processes.
const (
	// OpBeat adds a process or raises its count of beats: process, host, pid, now.
	OpBeat Op = iota + 600
	// OpBeats → process, beats.
	OpBeats
	// OpProcesses → host, pid, started, seen, how many jobs it has claimed; oldest first.
	OpProcesses
	// OpRetire removes processes: [process].
	OpRetire
)
