package engine

// Op names a statement that every store provides. Each comment gives the arguments, with columns
// in brackets, and after the arrow the rows that come back, in any order unless one is stated.
//
// The tables behind them:
//
//	jobs       one row for each key: the inbox, and the only source of status
//	due        one row for each job that has yet to run, with the claim on it
//	failures   the reason for each failure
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
	// OpSavepoint sets a savepoint.
	OpSavepoint
	// OpRollbackTo returns to a savepoint, and fails if the transaction did not survive.
	OpRollbackTo
	// OpInstalled → 1 if the schema exists, else 0.
	OpInstalled
	// OpVersion → version, installation.
	OpVersion
	// OpSetVersion: version.
	OpSetVersion
)

// Jobs.
const (
	// OpInsert takes keys, in the order given, and skips those that are taken:
	// [id, tenant, type, key, fingerprint, status, attempts, payload, origin, result, finished], now → id.
	OpInsert Op = iota + 100
	// OpSettle records outcomes. A NULL payload or origin leaves the stored one as it is:
	// [id, status, attempts, result, payload, origin, finished].
	OpSettle
	// OpCount adds to duplicates: [id, n].
	OpCount
	// OpFail adds to failures: [id, attempt, error], now.
	OpFail
	// OpFingerprints: [id] → id, fingerprint.
	OpFingerprints
	// OpBodies: [id] → id, tenant, key, payload, origin.
	OpBodies
	// OpLock locks jobs: [id] → id, type, key, status, attempts, origin, size.
	OpLock
	// OpRecords: [id] → id, tenant, type, key, status, attempts, duplicates, payload, origin, result,
	// created, finished, due time.
	OpRecords
	// OpFailures: [id] → id, attempt, time, error; oldest first for each job.
	OpFailures
	// OpTypes: tenant → each type that it has jobs of.
	OpTypes
	// OpPage finds the jobs before a position, newest first:
	// tenant, type, status, created, id, limit → id, created, size.
	OpPage
)

// Due rows. The owner of one is the process that claimed it, or unclaimed, or suspect.
const (
	// OpSchedule adds due rows, each to be announced at its time:
	// [id, type, owner, time, attempt, spent, crashes, since, size].
	OpSchedule Op = iota + 200
	// OpUnschedule removes due rows, whoever holds them: [id].
	OpUnschedule
	// OpRedeem removes the due rows that are still under these claims: [id, claim], process → id.
	OpRedeem
	// OpClaim claims the oldest rows of an owner, skipping locked ones, until their sizes pass a
	// budget. It sets since if that is NULL, and cancels the announcement:
	// process, claim, now, type, owner, from, until, limit, budget → id, time, attempt, spent, crashes, since.
	OpClaim
	// OpClaimNamed is OpClaim for particular unclaimed rows, and waits for their locks:
	// process, claim, now, type, [id, attempt, time] → as OpClaim.
	OpClaimNamed
	// OpClaims → owner, claim, once for each claim that is held.
	OpClaims
	// OpRelease gives up a claim, skipping locked rows. It adds to their crashes, and a row that then
	// has as many as the threshold becomes suspect: crashes, threshold, [owner, claim].
	OpRelease
	// OpReleaseNamed is OpRelease for particular rows that other processes hold:
	// crashes, threshold, process, [id, attempt, time].
	OpReleaseNamed
	// OpPeek finds which ranges hold a row: from, [type, owner, until] → type, owner.
	OpPeek
)

// Relayed rows. A lease puts off the oldest rows whose time has come, skipping locked ones.
const (
	// OpLeaseNotices: from, now, lease, limit → id, type, attempt, time, size.
	OpLeaseNotices Op = iota + 300
	// OpAnnounce sets when an unclaimed row is next announced, skipping locked ones: [id, time], next.
	OpAnnounce
	// OpPublish adds events: [message id, exchange, routing key, body, content type, headers, drop], now.
	OpPublish
	// OpLeaseEvents takes those that were refused before, or the others: from, now, lease, limit,
	// budget, refused → seq, message id, exchange, routing key, body, content type, headers, drop, refusals.
	OpLeaseEvents
	// OpSent removes events: [seq].
	OpSent
	// OpUnsent keeps events: [seq, next time, refusals, error].
	OpUnsent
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
	OpBeat Op = iota + 400
	// OpBeats → process, beats.
	OpBeats
	// OpRetire removes processes: [process].
	OpRetire
)
