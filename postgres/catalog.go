package postgres

import "github.com/onceward/onceward/internal/engine"

// statement is the SQL of an Op, with {ns} for the schema.
type statement struct {
	sql string
	// pinned statements run under pin, so that they keep to their indexes.
	pinned bool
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
	// configure takes the namespace's lock under a generous limit, and only then sets the short one.
	configure = `SELECT set_config('statement_timeout', $3::text, true),
		set_config('idle_in_transaction_session_timeout', $4::text, true),
		set_config('synchronous_commit', CASE WHEN $5::boolean THEN 'off'
			ELSE coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on') END, true),
		set_config('lock_timeout', CASE $1::bigint WHEN 3 THEN '0' ELSE '5s' END, true),
		CASE $1::bigint
			WHEN 1 THEN pg_advisory_xact_lock_shared({lock}, 1)
			WHEN 2 THEN pg_advisory_xact_lock({lock}, 1)
			WHEN 3 THEN pg_advisory_xact_lock({lock}, 2)
		END,
		set_config('lock_timeout', $2::text, true)`
)

// Fragments that several statements share.
const (
	claimed  = `owner = $1::bigint, claim = $2::bigint, since = coalesce(since, $3::timestamptz), announce_at = NULL`
	claims   = `RETURNING d.id, d.run_at, d.attempt, d.spent, d.crashes, d.since`
	released = `crashes = crashes + $1::bigint, claim = 0,
		owner = CASE WHEN crashes + $1::bigint >= $2::bigint THEN -1 ELSE 0 END`
)

// A condition such as "owner + 0 = x" keeps the planner to the primary key.
var catalog = map[engine.Op]statement{
	engine.OpCommit: {sql: `COMMIT`},
	// to_regclass would answer from a cache that can be older than the migration lock.
	engine.OpInstalled:  {sql: `SELECT count(*) FROM pg_catalog.pg_tables WHERE schemaname = '{name}' AND tablename = 'meta'`},
	engine.OpVersion:    {sql: `SELECT version, installation FROM {ns}.meta`},
	engine.OpSetVersion: {sql: `UPDATE {ns}.meta SET version = $1::bigint`},

	engine.OpInsert: {sql: `
		INSERT INTO {ns}.jobs (id, tenant, type, key, fingerprint, status, attempts, payload, origin, result, finished_at, created_at)
		SELECT unnest($1::uuid[]), unnest($2::text[]), unnest($3::text[]), unnest($4::text[]), unnest($5::bytea[]),
			unnest($6::text[]), unnest($7::bigint[]), unnest($8::bytea[]), unnest($9::bytea[]), unnest($10::bytea[]),
			unnest($11::timestamptz[]), $12::timestamptz
		ON CONFLICT (id) DO NOTHING RETURNING id`},
	engine.OpSettle: {pinned: true, sql: `
		UPDATE {ns}.jobs j SET status = u.status, attempts = u.attempts, result = u.result, finished_at = u.finished,
			payload = coalesce(u.payload, j.payload), origin = coalesce(u.origin, j.origin)
		FROM (SELECT unnest($1::uuid[]), unnest($2::text[]), unnest($3::bigint[]), unnest($4::bytea[]),
			unnest($5::bytea[]), unnest($6::bytea[]), unnest($7::timestamptz[]))
			u (id, status, attempts, result, payload, origin, finished)
		WHERE j.id = ANY($1) AND j.id = u.id`},
	engine.OpCount: {pinned: true, sql: `
		UPDATE {ns}.jobs j SET duplicates = least(j.duplicates + u.n, 2147483647)
		FROM unnest($1::uuid[], $2::bigint[]) u (id, n) WHERE j.id = ANY($1) AND j.id = u.id`},
	engine.OpFail: {sql: `
		INSERT INTO {ns}.failures (job, attempt, error, at)
		SELECT *, $4::timestamptz FROM unnest($1::uuid[], $2::bigint[], $3::text[])`},
	engine.OpFingerprints: {pinned: true, sql: `SELECT id, fingerprint FROM {ns}.jobs WHERE id = ANY($1::uuid[])`},
	engine.OpBodies:       {pinned: true, sql: `SELECT id, tenant, key, payload, origin FROM {ns}.jobs WHERE id = ANY($1::uuid[])`},
	engine.OpLock: {pinned: true, sql: `
		SELECT id, type, key, status, attempts, origin, coalesce(length(payload), 0)
		FROM {ns}.jobs WHERE id = ANY($1::uuid[]) FOR NO KEY UPDATE`},
	engine.OpRecords: {pinned: true, sql: `
		SELECT id, tenant, type, key, status, attempts, duplicates, payload, origin, result, created_at, finished_at,
			(SELECT run_at FROM {ns}.due d WHERE d.id = j.id)
		FROM {ns}.jobs j WHERE id = ANY($1::uuid[])`},
	engine.OpFailures: {pinned: true, sql: `
		SELECT job, attempt, at, error FROM {ns}.failures WHERE job = ANY($1::uuid[]) ORDER BY job, seq`},
	engine.OpTypes: {pinned: true, sql: `
		WITH RECURSIVE t (type) AS (
			(SELECT type FROM {ns}.jobs WHERE tenant = $1::text ORDER BY type LIMIT 1)
			UNION ALL
			SELECT (SELECT type FROM {ns}.jobs WHERE tenant = $1 AND type > t.type ORDER BY type LIMIT 1)
			FROM t WHERE type IS NOT NULL)
		SELECT type FROM t WHERE type IS NOT NULL`},
	engine.OpPage: {pinned: true, sql: `
		SELECT id, created_at, size FROM (
			SELECT id, created_at, coalesce(length(payload), 0) + coalesce(length(result), 0) AS size FROM {ns}.jobs
			WHERE tenant = $1::text AND type = $2::text AND status = $3::text
				AND created_at <= $4::timestamptz AND (created_at < $4 OR id < $5::uuid)
			ORDER BY created_at DESC FETCH FIRST ($6::bigint) ROWS WITH TIES) page
		ORDER BY created_at DESC, id DESC LIMIT $6`},

	engine.OpSchedule: {sql: `
		INSERT INTO {ns}.due (id, type, owner, run_at, announce_at, attempt, spent, crashes, since, size)
		SELECT unnest($1::uuid[]), unnest($2::text[]), unnest($3::bigint[]), unnest($4::timestamptz[]), unnest($4),
			unnest($5::bigint[]), unnest($6::bigint[]), unnest($7::bigint[]), unnest($8::timestamptz[]), unnest($9::bigint[])`},
	engine.OpUnschedule: {pinned: true, sql: `DELETE FROM {ns}.due WHERE id = ANY($1::uuid[])`},
	engine.OpRedeem: {pinned: true, sql: `
		DELETE FROM {ns}.due d USING unnest($1::uuid[], $2::bigint[]) u (id, claim)
		WHERE d.id = ANY($1) AND d.id = u.id AND d.claim = u.claim AND d.owner + 0 = $3::bigint RETURNING d.id`},
	engine.OpClaim: {pinned: true, sql: `
		UPDATE {ns}.due d SET ` + claimed + ` WHERE id = ANY(ARRAY(
			SELECT id FROM (SELECT id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM (
				SELECT id, size FROM {ns}.due
				WHERE owner = $5::bigint AND type = $4::text AND run_at BETWEEN $6::timestamptz AND $7::timestamptz
				ORDER BY run_at LIMIT $8::bigint FOR UPDATE SKIP LOCKED) oldest) sized
			WHERE before < $9::bigint)) ` + claims},
	engine.OpClaimNamed: {pinned: true, sql: `
		UPDATE {ns}.due d SET ` + claimed + `
		FROM unnest($5::uuid[], $6::bigint[], $7::timestamptz[]) u (id, attempt, run_at)
		WHERE d.id = ANY($5) AND d.id = u.id AND d.attempt = u.attempt AND d.run_at = u.run_at
			AND d.owner + 0 = 0 AND d.type || '' = $4::text ` + claims},
	engine.OpClaims: {pinned: true, sql: `SELECT DISTINCT owner, claim FROM {ns}.due WHERE owner > 0`},
	engine.OpRelease: {pinned: true, sql: `
		UPDATE {ns}.due SET ` + released + `, announce_at = run_at WHERE id = ANY(ARRAY(
			SELECT id FROM {ns}.due
			WHERE owner = ANY($3::bigint[]) AND (owner, claim) IN (SELECT * FROM unnest($3, $4::bigint[]))
			FOR UPDATE SKIP LOCKED))`},
	engine.OpReleaseNamed: {pinned: true, sql: `
		UPDATE {ns}.due SET ` + released + ` WHERE id = ANY(ARRAY(
			SELECT id FROM {ns}.due
			WHERE id = ANY($4::uuid[]) AND owner + 0 > 0 AND owner <> $3::bigint
				AND (id, attempt, run_at) IN (SELECT * FROM unnest($4, $5::bigint[], $6::timestamptz[]))
			FOR UPDATE SKIP LOCKED))`},
	engine.OpPeek: {pinned: true, sql: `
		SELECT type, owner FROM unnest($2::text[], $3::bigint[], $4::timestamptz[]) u (type, owner, until)
		WHERE (SELECT true FROM {ns}.due d
			WHERE d.owner = u.owner AND d.type = u.type AND d.run_at BETWEEN $1::timestamptz AND u.until LIMIT 1)`},

	engine.OpLeaseNotices: {pinned: true, sql: `
		UPDATE {ns}.due SET announce_at = $3::timestamptz WHERE id = ANY(ARRAY(
			SELECT id FROM {ns}.due WHERE announce_at BETWEEN $1::timestamptz AND $2::timestamptz
			ORDER BY announce_at LIMIT $4::bigint FOR UPDATE SKIP LOCKED))
		RETURNING id, type, attempt, run_at, size`},
	engine.OpAnnounce: {pinned: true, sql: `
		UPDATE {ns}.due SET announce_at = $3::timestamptz WHERE id = ANY(ARRAY(
			SELECT id FROM {ns}.due
			WHERE id = ANY($1::uuid[]) AND owner + 0 <= 0 AND (id, run_at) IN (SELECT * FROM unnest($1, $2::timestamptz[]))
			FOR UPDATE SKIP LOCKED))`},
	engine.OpPublish: {sql: `
		INSERT INTO {ns}.outbox (message_id, exchange, routing_key, body, content_type, headers, drop_unroutable, created_at, next_at)
		SELECT unnest($1::text[]), unnest($2::text[]), unnest($3::text[]), unnest($4::bytea[]), unnest($5::text[]),
			unnest($6::text[]), unnest($7::boolean[]), $8::timestamptz, $8`},
	engine.OpLeaseEvents: {pinned: true, sql: `
		UPDATE {ns}.outbox SET next_at = $3::timestamptz WHERE seq = ANY(ARRAY(
			SELECT seq FROM (SELECT seq, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM (
				SELECT seq, length(body) AS size FROM {ns}.outbox
				WHERE (refusals > 0) = $6::boolean AND next_at BETWEEN $1::timestamptz AND $2::timestamptz
				ORDER BY refusals > 0, next_at, seq LIMIT $4::bigint FOR UPDATE SKIP LOCKED) oldest) sized
			WHERE before < $5::bigint))
		RETURNING seq, message_id, exchange, routing_key, body, content_type, headers, drop_unroutable, refusals`},
	engine.OpSent: {pinned: true, sql: `DELETE FROM {ns}.outbox WHERE seq = ANY($1::bigint[])`},
	engine.OpUnsent: {pinned: true, sql: `
		UPDATE {ns}.outbox o SET next_at = u.next_at, refusals = u.refusals, error = u.error
		FROM unnest($1::bigint[], $2::timestamptz[], $3::bigint[], $4::text[]) u (seq, next_at, refusals, error)
		WHERE o.seq = ANY($1) AND o.seq = u.seq`},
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
	engine.OpBeats:  {sql: `SELECT id, beats FROM {ns}.processes`},
	engine.OpRetire: {sql: `DELETE FROM {ns}.processes WHERE id = ANY($1::bigint[])`},
}
