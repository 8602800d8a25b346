package postgres

import (
	"strings"

	"github.com/onceward/onceward/internal/engine"
)

// statement is the SQL of an Op, with {ns} for the schema.
type statement struct {
	sql string
	// pinned statements run under pin, so that they keep to their indexes.
	pinned bool
	// single is an insert of columns, rewritten for one row, which the server runs in half the time.
	single string
}

// A queue's table is empty one moment and huge the next, so a plan made from its statistics and then
// cached can be quadratic. These settings leave one sensible plan: an index scan, hash-joined to
// the arguments. They are undone before a handler's statement runs.
const (
	pin = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
		set_config('enable_nestloop', 'off', true), set_config('enable_mergejoin', 'off', true),
		set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)`
	unpin = `SELECT set_config('enable_seqscan', NULL, true), set_config('enable_bitmapscan', NULL, true),
		set_config('enable_nestloop', NULL, true), set_config('enable_mergejoin', NULL, true),
		set_config('jit', NULL, true), set_config('plan_cache_mode', NULL, true)`

	begin = `BEGIN ISOLATION LEVEL READ COMMITTED`
	// limits leaves any setting of synchronous_commit that is durable as it is.
	limits = `SELECT set_config('lock_timeout', $1::text, true), set_config('statement_timeout', $2::text, true),
		set_config('idle_in_transaction_session_timeout', $3::text, true)`
	durable = `, CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`
	relaxed = `, set_config('synchronous_commit', 'off', true)`
)

// locks take the namespace's lock under a generous limit, and then restore the short one.
var locks = map[engine.Lock]string{
	engine.NoLock:    ``,
	engine.Shared:    `, set_config('lock_timeout', '5s', true), pg_advisory_xact_lock_shared({lock}, 1), set_config('lock_timeout', $1, true)`,
	engine.Exclusive: `, set_config('lock_timeout', '5s', true), pg_advisory_xact_lock({lock}, 1), set_config('lock_timeout', $1, true)`,
	engine.Naming:    `, pg_advisory_xact_lock({lock}, 3)`,
	// For a role named as the schema, "$user" would put the setup statements' tables among ours, where
	// they would hide the application's own. OpHidden needs the path as it was.
	engine.Schema: `, pg_advisory_xact_lock({lock}, 2), set_config('onceward.path', current_setting('search_path'), true),
		CASE current_user WHEN '{name}'
		THEN set_config('search_path', replace(current_setting('search_path'), '"$user"', '""'), true) END`,
}

// Fragments that several statements share.
const (
	claimed  = `owner = $1::bigint, claim = $2::bigint, since = coalesce(since, $3::timestamptz), announce_at = NULL`
	claims   = `RETURNING d.id, d.run_at, d.attempt, d.spent, d.crashes, d.since, d.place, d.line`
	unpaused = `NOT EXISTS (SELECT FROM {ns}.types WHERE name = $4 AND paused)`
	released = `crashes = crashes + $1::bigint, claim = 0,
		owner = CASE WHEN crashes + $1::bigint >= $2::bigint THEN -1 ELSE 0 END,
		priority = CASE WHEN crashes + $1::bigint >= $2::bigint THEN least(crashes + $1 - $2, 1) ELSE priority END`
	ranged = `SELECT id, created_at, coalesce(length(payload), 0) + coalesce(length(result), 0) AS size FROM {ns}.jobs j
		WHERE tenant = $1::text AND type = $2::text AND status = $3::text
			AND created_at >= $4::timestamptz AND created_at < $5::timestamptz
			AND $7::text IN ('', cause) AND ($6::text = '' OR cause = $6
				OR strpos((SELECT error FROM {ns}.failures WHERE job = j.id ORDER BY seq DESC LIMIT 1), $6) > 0)`
	expired = `id = ANY(ARRAY(SELECT id FROM {ns}.jobs
		WHERE id = ANY($1::uuid[]) AND status || '' = $2::text AND finished_at < $3::timestamptz FOR UPDATE SKIP LOCKED))`
	countColumns = `(at, tenant, type, metric, cause, n)
		SELECT unnest($1::timestamptz[]), unnest($2::text[]), unnest($3::text[]), unnest($4::text[]), unnest($5::text[]), unnest($6::bigint[])`
)

// A condition such as "owner + 0 = x" keeps the planner to the primary key. A row chosen by ctid may
// be passed over if it has just changed, as a locked one is.
var catalog = map[engine.Op]statement{
	engine.OpCommit: {sql: `COMMIT`},
	engine.OpRelax:  {sql: `SET LOCAL synchronous_commit = off`},
	// A savepoint for each call would slow a busy transaction. Failing it undoes as much.
	engine.OpUndo: {sql: `DO $$ BEGIN RAISE 'a write to Onceward was cut short'; END $$`},
	// to_regclass would answer from a cache that can be older than the migration lock.
	engine.OpInstalled: {sql: `SELECT count(*) FROM pg_catalog.pg_tables WHERE schemaname = '{name}' AND tablename = 'meta'`},
	engine.OpVersion:   {sql: `SELECT version, installation FROM {ns}.meta`},
	engine.OpHidden: {sql: `
		WITH tables AS NOT MATERIALIZED (SELECT nspname, relname FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
			WHERE relkind IN ('r', 'p', 'v', 'm', 'f'))
		SELECT format('%I.%I', theirs.nspname, relname) FROM tables ours JOIN tables theirs USING (relname)
		WHERE current_user = '{name}' AND concat(current_setting('onceward.path', true), current_setting('search_path')) LIKE '%$user%'
			AND ours.nspname = '{name}' AND theirs.nspname <> '{name}' AND theirs.nspname = ANY(current_schemas(false)) LIMIT 1`},

	engine.OpInsert: {sql: `
		INSERT INTO {ns}.jobs (id, tenant, type, key, fingerprint, result, shelf, status, attempts, cause, finished_at, payload, extras, created_at)
		SELECT unnest($1::uuid[]), unnest($2::text[]), unnest($3::text[]), unnest($4::text[]), unnest($5::bytea[]),
			unnest($6::bytea[]), unnest($7::bigint[]), unnest($8::text[]), unnest($9::bigint[]), unnest($10::text[]),
			unnest($11::timestamptz[]), unnest($12::bytea[]), unnest($13::bytea[]), unnest($14::timestamptz[])
		ON CONFLICT (id) DO NOTHING RETURNING id`},
	engine.OpInsertDone: {sql: `
		INSERT INTO {ns}.jobs (id, tenant, type, key, fingerprint, result, shelf, status, attempts, finished_at, created_at)
		SELECT unnest($1::uuid[]), unnest($2::text[]), unnest($3::text[]), unnest($4::text[]), unnest($5::bytea[]),
			unnest($6::bytea[]), unnest($7::bigint[]), 'completed', 1, $8::timestamptz, $8
		ON CONFLICT (id) DO NOTHING RETURNING id`},
	engine.OpSettle: {pinned: true, sql: `
		UPDATE {ns}.jobs j SET result = u.result, shelf = u.shelf, status = u.status, attempts = u.attempts, cause = u.cause,
			finished_at = u.finished, payload = coalesce(u.payload, j.payload), extras = coalesce(u.extras, j.extras)
		FROM (SELECT unnest($1::uuid[]), unnest($2::bytea[]), unnest($3::bigint[]), unnest($4::text[]), unnest($5::bigint[]),
			unnest($6::text[]), unnest($7::timestamptz[]), unnest($8::bytea[]), unnest($9::bytea[]))
			u (id, result, shelf, status, attempts, cause, finished, payload, extras)
		WHERE j.id = ANY($1) AND j.id = u.id`},
	engine.OpCorrect: {pinned: true, sql: `
		UPDATE {ns}.jobs SET original = coalesce(original, payload), payload = $2::bytea WHERE id = $1::uuid`},
	engine.OpCount: {pinned: true, sql: `
		UPDATE {ns}.jobs j SET duplicates = least(j.duplicates + u.n, 2147483647)
		FROM unnest($1::uuid[], $2::bigint[]) u (id, n) WHERE j.id = ANY($1) AND j.id = u.id`},
	engine.OpFail: {sql: `
		INSERT INTO {ns}.failures (job, attempt, error, at)
		SELECT *, $4::timestamptz FROM unnest($1::uuid[], $2::bigint[], $3::text[])`},
	engine.OpFingerprints: {pinned: true, sql: `SELECT id, fingerprint FROM {ns}.jobs WHERE id = ANY($1::uuid[])`},
	engine.OpBodies: {pinned: true, sql: `
		SELECT id, tenant, type, key, coalesce(cause, ''), payload, extras FROM {ns}.jobs WHERE id = ANY($1::uuid[])`},
	engine.OpLock: {pinned: true, sql: `
		SELECT id, tenant, type, key, status, attempts, coalesce(cause, ''), extras, coalesce(length(payload), -1)
		FROM {ns}.jobs WHERE id = ANY($1::uuid[]) FOR NO KEY UPDATE`},
	engine.OpRecords: {pinned: true, sql: `
		SELECT id, tenant, type, key, status, attempts, duplicates, payload, original, extras, result, created_at, finished_at,
			(SELECT run_at FROM {ns}.due d WHERE d.id = j.id),
			coalesce((SELECT owner FROM {ns}.due d WHERE d.id = j.id), 0),
			(SELECT (SELECT id FROM {ns}.due WHERE line = d.line ORDER BY place LIMIT 1)
				FROM {ns}.due d WHERE d.id = j.id AND d.owner + 0 = -2)
		FROM {ns}.jobs j WHERE id = ANY($1::uuid[])`},
	engine.OpFailures: {pinned: true, sql: `
		SELECT job, attempt, at, error FROM {ns}.failures WHERE job = ANY($1::uuid[]) ORDER BY job, seq`},
	engine.OpNewest: {pinned: true, sql: `
		SELECT * FROM (` + ranged + ` AND shelf = $11::bigint AND (created_at <> $8::timestamptz OR id < $9::uuid)
			ORDER BY created_at DESC FETCH FIRST ($10::bigint) ROWS WITH TIES) page
		ORDER BY created_at DESC, id DESC LIMIT $10`},
	engine.OpOldest: {pinned: true, sql: `
		SELECT * FROM (` + ranged + ` AND shelf = $11::bigint AND (created_at <> $8::timestamptz OR id > $9::uuid)
			ORDER BY created_at FETCH FIRST ($10::bigint) ROWS WITH TIES) page
		ORDER BY created_at, id LIMIT $10`},
	engine.OpKeyed: {pinned: true, sql: `WITH one AS MATERIALIZED (SELECT * FROM {ns}.jobs WHERE id = $8::uuid) ` +
		strings.Replace(ranged, "{ns}.jobs", "one", 1)},
	engine.OpPurge: {pinned: true, sql: `DELETE FROM {ns}.jobs WHERE ` + expired + ` RETURNING id`},
	engine.OpStrip: {pinned: true, sql: `
		UPDATE {ns}.jobs SET payload = NULL, original = NULL, extras = NULL, result = NULL WHERE ` + expired},
	engine.OpForgetFailures: {pinned: true, sql: `DELETE FROM {ns}.failures WHERE job = ANY($1::uuid[])`},

	engine.OpSchedule: {sql: `
		INSERT INTO {ns}.due (id, type, owner, priority, run_at, announce_at, attempt, spent, crashes, since, size, line, place, shelf)
		SELECT unnest($1::uuid[]), unnest($2::text[]), unnest($3::bigint[]), unnest($4::bigint[]), unnest($5::timestamptz[]),
			unnest($6::timestamptz[]), unnest($7::bigint[]), unnest($8::bigint[]), unnest($9::bigint[]),
			unnest($10::timestamptz[]), unnest($11::bigint[]), unnest($12::uuid[]), unnest($13::bigint[]), unnest($14::bigint[])`},
	engine.OpLockDue:    {pinned: true, sql: `SELECT id, owner, place FROM {ns}.due WHERE id = ANY($1::uuid[]) FOR UPDATE`},
	engine.OpUnschedule: {pinned: true, sql: `DELETE FROM {ns}.due WHERE id = ANY($1::uuid[])`},
	engine.OpRedeem: {pinned: true, sql: `
		DELETE FROM {ns}.due d USING unnest($1::uuid[], $2::bigint[]) u (id, claim)
		WHERE d.id = ANY($1) AND d.id = u.id AND d.claim = u.claim AND d.owner + 0 = $3::bigint RETURNING d.id`},
	engine.OpClaim: {pinned: true, sql: `
		UPDATE {ns}.due d SET ` + claimed + ` WHERE ctid = ANY(ARRAY(
			SELECT ctid FROM (SELECT ctid, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM (
				SELECT ctid, size FROM {ns}.due
				WHERE owner = $5::bigint AND shelf = $11::bigint AND type = $4::text AND priority = $6::bigint
					AND run_at BETWEEN $7::timestamptz AND $8::timestamptz AND ` + unpaused + `
				ORDER BY run_at LIMIT $9::bigint FOR UPDATE SKIP LOCKED) oldest) sized
			WHERE before < $10::bigint)) ` + claims},
	engine.OpClaimNamed: {pinned: true, sql: `
		UPDATE {ns}.due d SET ` + claimed + `
		FROM unnest($5::uuid[], $6::bigint[], $7::timestamptz[]) u (id, attempt, run_at)
		WHERE d.id = ANY($5) AND d.id = u.id AND d.attempt = u.attempt AND d.run_at = u.run_at
			AND d.owner + 0 = 0 AND d.type || '' = $4::text AND ` + unpaused + ` ` + claims},
	engine.OpClaims: {pinned: true, sql: `SELECT DISTINCT owner, claim FROM {ns}.due WHERE owner > 0`},
	engine.OpRelease: {pinned: true, sql: `
		UPDATE {ns}.due SET ` + released + `, announce_at = CASE WHEN priority = 0 THEN run_at END WHERE id = ANY(ARRAY(
			SELECT id FROM {ns}.due
			WHERE owner = ANY($3::bigint[]) AND (owner, claim) IN (SELECT * FROM unnest($3, $4::bigint[]))
			FOR UPDATE SKIP LOCKED))`},
	engine.OpReleaseNamed: {pinned: true, sql: `
		UPDATE {ns}.due SET ` + released + ` WHERE id = ANY(ARRAY(
			SELECT id FROM {ns}.due
			WHERE id = ANY($4::uuid[]) AND owner + 0 > 0 AND owner <> $3::bigint AND place = 0
				AND (id, attempt, run_at) IN (SELECT * FROM unnest($4, $5::bigint[], $6::timestamptz[]))
			FOR UPDATE SKIP LOCKED))`},
	engine.OpPeek: {pinned: true, sql: `
		SELECT type, owner, priority, (SELECT run_at FROM {ns}.due d
			WHERE d.owner = u.owner AND d.shelf = u.shelf AND d.type = u.type AND d.priority = u.priority
				AND d.run_at BETWEEN $1::timestamptz AND u.until
			ORDER BY run_at LIMIT 1)
		FROM unnest($2::text[], $3::bigint[], $4::bigint[], $5::timestamptz[], $6::bigint[]) u (type, owner, priority, until, shelf)`},

	// A conflicting row is locked even where the condition leaves it as it is.
	engine.OpLockLines: {sql: `
		INSERT INTO {ns}.lines AS l (id, last) SELECT unnest($1::uuid[]), unnest($2::bigint[])
		ON CONFLICT (id) DO UPDATE SET last = l.last + excluded.last WHERE excluded.last > 0 RETURNING id, last`},
	engine.OpPromote: {pinned: true, sql: `
		UPDATE {ns}.due SET owner = 0, run_at = greatest(run_at, $2::timestamptz),
			announce_at = CASE WHEN priority = 0 THEN greatest(run_at, $2) END
		WHERE id = ANY(ARRAY(SELECT (SELECT id FROM {ns}.due WHERE line = l ORDER BY place LIMIT 1) FROM unnest($1::uuid[]) l))
			AND owner + 0 = -2
		RETURNING type, priority`},
	engine.OpPromoteEvents: {pinned: true, sql: `
		UPDATE {ns}.outbox SET next_at = $2::timestamptz
		WHERE seq = ANY(ARRAY(SELECT (SELECT seq FROM {ns}.outbox WHERE line = l ORDER BY line, seq LIMIT 1) FROM unnest($1::uuid[]) l))
			AND coalesce(next_at, 'epoch') = 'epoch'`},
	engine.OpCloseLines: {pinned: true, sql: `
		DELETE FROM {ns}.lines WHERE id = ANY(ARRAY(SELECT l FROM unnest($1::uuid[]) l
			WHERE (SELECT true FROM {ns}.due WHERE line = l LIMIT 1) IS NULL
				AND (SELECT true FROM {ns}.outbox WHERE line = l LIMIT 1) IS NULL))`},
	engine.OpHead: {pinned: true, sql: `SELECT id FROM {ns}.due WHERE line = $1::uuid ORDER BY place LIMIT 1`},
	engine.OpLockType: {sql: `
		INSERT INTO {ns}.types (name) VALUES ($1::text) ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING next_at`},
	engine.OpRunning: {pinned: true, sql: `
		SELECT count(*) FROM {ns}.due
		WHERE owner > 0 AND (type = $1::text OR 'type ' || type IN (SELECT name FROM {ns}.names WHERE value = $1::text))`},
	engine.OpPace: {sql: `UPDATE {ns}.types SET next_at = $2::timestamptz WHERE name = $1::text`},
	engine.OpPause: {sql: `
		INSERT INTO {ns}.types (name, paused) VALUES ($1::text, $2::boolean) ON CONFLICT (name) DO UPDATE SET paused = $2`},
	engine.OpPaused: {sql: `SELECT name FROM {ns}.types WHERE paused`},
	engine.OpNames:  {sql: `SELECT name, value FROM {ns}.names`},
	engine.OpName: {sql: `
		INSERT INTO {ns}.names AS n (name, value) SELECT unnest($1::text[]), unnest($2::text[])
		ON CONFLICT (name) DO UPDATE SET value = excluded.value WHERE n.value <> excluded.value`},
	engine.OpTick: {sql: `
		INSERT INTO {ns}.schedules AS s (id, last_at) VALUES ($1::uuid, $2::timestamptz)
		ON CONFLICT (id) DO UPDATE SET last_at = CASE WHEN $3::boolean THEN greatest(s.last_at, $2) ELSE s.last_at END
		RETURNING last_at`},

	engine.OpLogCounts: {sql: `INSERT INTO {ns}.count_log ` + countColumns},
	engine.OpDrainCounts: {pinned: true, sql: `
		DELETE FROM {ns}.count_log WHERE ctid = ANY(ARRAY(SELECT ctid FROM {ns}.count_log LIMIT $1::bigint FOR UPDATE SKIP LOCKED))
		RETURNING at, tenant, type, metric, cause, n`},
	engine.OpAddCounts: {sql: `INSERT INTO {ns}.counts AS c ` + countColumns + `
		ON CONFLICT (at, tenant, type, metric, cause) DO UPDATE SET n = c.n + excluded.n`},
	engine.OpPruneCounts: {pinned: true, sql: `
		DELETE FROM {ns}.counts WHERE ctid = ANY(ARRAY(SELECT ctid FROM {ns}.counts
			WHERE at >= $1::timestamptz AND at < $2::timestamptz AND (at > $1 OR n = 0 AND cause <> '') FOR UPDATE SKIP LOCKED))`},
	engine.OpCounts: {pinned: true, sql: `
		SELECT date_trunc('minute', at, 'UTC'), '', type, metric, cause, sum(n)::bigint FROM (
			SELECT * FROM {ns}.counts WHERE at BETWEEN $2::timestamptz AND $3::timestamptz
			UNION ALL SELECT * FROM {ns}.count_log WHERE at >= $2) c
		WHERE $1::text IN ('*', tenant) GROUP BY 1, 3, 4, 5`},
	engine.OpCounted: {pinned: true, sql: `
		SELECT tenant, type FROM {ns}.counts WHERE at < '1971-01-01Z' AND $1::text IN ('*', tenant)
		UNION SELECT tenant, type FROM {ns}.count_log WHERE $1 IN ('*', tenant)`},

	engine.OpLeaseNotices: {pinned: true, sql: `
		UPDATE {ns}.due SET announce_at = $3::timestamptz WHERE ctid = ANY(ARRAY(
			SELECT ctid FROM {ns}.due WHERE announce_at BETWEEN $1::timestamptz AND $2::timestamptz
			ORDER BY announce_at LIMIT $4::bigint FOR UPDATE SKIP LOCKED))
		RETURNING id, type, attempt, run_at, size, place`},
	engine.OpAnnounce: {pinned: true, sql: `
		UPDATE {ns}.due SET announce_at = $3::timestamptz WHERE id = ANY(ARRAY(
			SELECT id FROM {ns}.due
			WHERE id = ANY($1::uuid[]) AND owner + 0 <= 0 AND (id, run_at) IN (SELECT * FROM unnest($1, $2::timestamptz[]))
			FOR UPDATE SKIP LOCKED))`},
	engine.OpPublish: {sql: `
		INSERT INTO {ns}.outbox (message_id, exchange, routing_key, body, content_type, headers, drop_unroutable, line, next_at, created_at)
		SELECT unnest($1::text[]), unnest($2::text[]), unnest($3::text[]), unnest($4::bytea[]), unnest($5::text[]),
			unnest($6::text[]), unnest($7::boolean[]), unnest($8::uuid[]), unnest($9::timestamptz[]), $10::timestamptz`},
	engine.OpLeaseEvents: {pinned: true, sql: `
		UPDATE {ns}.outbox SET next_at = $3::timestamptz WHERE seq = ANY(ARRAY(
			SELECT seq FROM (SELECT seq, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM (
				SELECT seq, length(body) AS size FROM {ns}.outbox
				WHERE (refusals > 0) = $6::boolean AND next_at BETWEEN $1::timestamptz AND $2::timestamptz
				ORDER BY refusals > 0, next_at, seq LIMIT $4::bigint FOR UPDATE SKIP LOCKED) oldest) sized
			WHERE before < $5::bigint))
		RETURNING seq, message_id, exchange, routing_key, body, content_type, headers, drop_unroutable, refusals, line`},
	engine.OpSent: {pinned: true, sql: `DELETE FROM {ns}.outbox WHERE seq = ANY($1::bigint[])`},
	engine.OpUnsent: {pinned: true, sql: `
		UPDATE {ns}.outbox o SET next_at = u.next_at, refusals = u.refusals, error = u.error
		FROM unnest($1::bigint[], $2::timestamptz[], $3::bigint[], $4::text[]) u (seq, next_at, refusals, error)
		WHERE o.seq = ANY($1) AND o.seq = u.seq`},
	engine.OpEventLine: {pinned: true, sql: `SELECT line FROM {ns}.outbox WHERE seq = $1::bigint`},
	engine.OpOutbox: {pinned: true, sql: `
		SELECT seq, message_id, exchange, routing_key, length(body), refusals, coalesce(error, ''), created_at, next_at
		FROM {ns}.outbox WHERE seq > $1::bigint ORDER BY seq LIMIT $2::bigint`},
	engine.OpOutboxSize: {pinned: true, sql: `SELECT
		(SELECT count(*) FROM (SELECT FROM {ns}.outbox LIMIT $1::bigint) some_events),
		(SELECT count(*) FROM (SELECT FROM {ns}.outbox WHERE (refusals > 0) = true LIMIT $1) refused),
		(SELECT created_at FROM {ns}.outbox ORDER BY seq LIMIT 1),
		(SELECT count(*) FROM (SELECT FROM {ns}.intake LIMIT $1) some_submissions)`},
	engine.OpLeaseIntake: {pinned: true, sql: `
		UPDATE {ns}.intake SET next_at = $2::timestamptz WHERE seq = ANY(ARRAY(
			SELECT seq FROM (SELECT seq, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM (
				SELECT seq, length(payload) AS size FROM {ns}.intake WHERE next_at <= $1::timestamptz
				ORDER BY next_at, seq LIMIT $3::bigint FOR UPDATE SKIP LOCKED) oldest) sized
			WHERE before < $4::bigint))
		RETURNING seq, tenant, type, key, payload`},
	engine.OpTaken: {pinned: true, sql: `DELETE FROM {ns}.intake WHERE seq = ANY($1::bigint[])`},
	engine.OpPeekRelays: {pinned: true, sql: `SELECT
		EXISTS (SELECT FROM {ns}.due WHERE announce_at BETWEEN $1::timestamptz AND $2::timestamptz)::int,
		EXISTS (SELECT FROM {ns}.outbox WHERE (refusals > 0) = false AND next_at BETWEEN $1 AND $2)::int,
		EXISTS (SELECT FROM {ns}.outbox WHERE (refusals > 0) = true AND next_at BETWEEN $1 AND $2)::int,
		EXISTS (SELECT FROM {ns}.intake WHERE next_at <= $2)::int`},

	engine.OpBeat: {sql: `
		INSERT INTO {ns}.processes AS p (id, beats, host, pid, started_at, seen_at)
		VALUES ($1::bigint, 1, $2::text, $3::bigint, $4::timestamptz, $4)
		ON CONFLICT (id) DO UPDATE SET beats = p.beats + 1, seen_at = excluded.seen_at`},
	engine.OpBeats: {sql: `SELECT id, beats FROM {ns}.processes`},
	engine.OpProcesses: {pinned: true, sql: `
		SELECT host, pid, started_at, seen_at, (SELECT count(*) FROM {ns}.due WHERE owner = p.id) FROM {ns}.processes p ORDER BY started_at`},
	engine.OpRetire: {sql: `DELETE FROM {ns}.processes WHERE id = ANY($1::bigint[])`},
}
