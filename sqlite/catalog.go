package sqlite

import "github.com/onceward/onceward/internal/engine"

// statement is the SQL of an Op, with {ns} for the tables' prefix. One that takes columns runs once
// for each row of them.
type statement struct {
	sql string
	// echo statements yield their first argument for each row that they change, which RETURNING would
	// do at twice the cost.
	echo bool
}

// Fragments that several statements share.
const (
	claimed  = `owner = ?1, claim = ?2, since = coalesce(since, ?3), announce_at = NULL`
	claims   = `RETURNING id, run_at, attempt, spent, crashes, since`
	released = `crashes = crashes + ?1, claim = 0, owner = CASE WHEN crashes + ?1 >= ?2 THEN -1 ELSE 0 END`
)

// A condition such as "+owner = x" keeps the planner to the index on id.
var catalog = map[engine.Op]statement{
	engine.OpInstalled:  {sql: `SELECT count(*) FROM sqlite_master WHERE name = '{ns}_meta'`},
	engine.OpVersion:    {sql: `SELECT version, installation FROM {ns}_meta`},
	engine.OpSetVersion: {sql: `UPDATE {ns}_meta SET version = ?`},

	engine.OpInsert: {echo: true, sql: `
		INSERT INTO {ns}_jobs (id, tenant, type, key, fingerprint, status, attempts, payload, origin, result, finished_at, created_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING`},
	engine.OpSettle: {sql: `
		UPDATE {ns}_jobs SET status = ?2, attempts = ?3, result = ?4, finished_at = ?7,
			payload = coalesce(?5, payload), origin = coalesce(?6, origin)
		WHERE id = ?1`},
	engine.OpCount:        {sql: `UPDATE {ns}_jobs SET duplicates = duplicates + ?2 WHERE id = ?1`},
	engine.OpFail:         {sql: `INSERT INTO {ns}_failures (job, attempt, error, at) VALUES (?, ?, ?, ?)`},
	engine.OpFingerprints: {sql: `SELECT id, fingerprint FROM {ns}_jobs WHERE id = ?`},
	engine.OpBodies:       {sql: `SELECT id, tenant, key, payload, origin FROM {ns}_jobs WHERE id = ?`},
	engine.OpLock: {sql: `
		SELECT id, type, key, status, attempts, origin, coalesce(length(payload), 0) FROM {ns}_jobs WHERE id = ?`},
	engine.OpRecords: {sql: `
		SELECT id, tenant, type, key, status, attempts, duplicates, payload, origin, result, created_at, finished_at,
			(SELECT run_at FROM {ns}_due d WHERE d.id = j.id)
		FROM {ns}_jobs j WHERE id = ?`},
	engine.OpFailures: {sql: `SELECT job, attempt, at, error FROM {ns}_failures WHERE job = ? ORDER BY seq`},
	engine.OpTypes: {sql: `
		WITH RECURSIVE t (type) AS (
			SELECT min(type) FROM {ns}_jobs WHERE tenant = ?1
			UNION ALL
			SELECT (SELECT min(type) FROM {ns}_jobs j WHERE tenant = ?1 AND j.type > t.type) FROM t WHERE type IS NOT NULL)
		SELECT type FROM t WHERE type IS NOT NULL`},
	engine.OpPage: {sql: `
		SELECT id, created_at, coalesce(length(payload), 0) + coalesce(length(result), 0) FROM {ns}_jobs
		WHERE tenant = ?1 AND type = ?2 AND status = ?3 AND created_at <= ?4 AND (created_at < ?4 OR +id < ?5)
		ORDER BY created_at DESC, id DESC LIMIT ?6`},

	engine.OpSchedule: {sql: `
		INSERT INTO {ns}_due (id, type, owner, run_at, announce_at, attempt, spent, crashes, since, size)
		VALUES (?1, ?2, ?3, ?4, ?4, ?5, ?6, ?7, ?8, ?9)`},
	engine.OpUnschedule: {sql: `DELETE FROM {ns}_due WHERE id = ?`},
	engine.OpRedeem:     {echo: true, sql: `DELETE FROM {ns}_due WHERE id = ? AND claim = ? AND +owner = ?`},
	engine.OpClaim: {sql: `
		UPDATE {ns}_due SET ` + claimed + ` WHERE rowid IN (
			SELECT r FROM (SELECT r, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM (
				SELECT rowid AS r, size FROM {ns}_due WHERE owner = ?5 AND type = ?4 AND run_at BETWEEN ?6 AND ?7
				ORDER BY run_at LIMIT ?8))
			WHERE before < ?9) ` + claims},
	engine.OpClaimNamed: {sql: `
		UPDATE {ns}_due SET ` + claimed + `
		WHERE id = ?5 AND attempt = ?6 AND run_at = ?7 AND +owner = 0 AND type = ?4 ` + claims},
	engine.OpClaims:  {sql: `SELECT DISTINCT owner, claim FROM {ns}_due WHERE owner > 0`},
	engine.OpRelease: {sql: `UPDATE {ns}_due SET ` + released + `, announce_at = run_at WHERE owner = ?3 AND claim = ?4`},
	engine.OpReleaseNamed: {sql: `
		UPDATE {ns}_due SET ` + released + ` WHERE id = ?4 AND attempt = ?5 AND run_at = ?6 AND +owner > 0 AND owner <> ?3`},
	engine.OpPeek: {sql: `SELECT type, owner FROM {ns}_due WHERE owner = ?3 AND type = ?2 AND run_at BETWEEN ?1 AND ?4 LIMIT 1`},

	engine.OpLeaseNotices: {sql: `
		UPDATE {ns}_due SET announce_at = ?3 WHERE rowid IN (
			SELECT rowid FROM {ns}_due WHERE announce_at BETWEEN ?1 AND ?2 ORDER BY announce_at LIMIT ?4)
		RETURNING id, type, attempt, run_at, size`},
	engine.OpAnnounce: {sql: `UPDATE {ns}_due SET announce_at = ?3 WHERE id = ?1 AND run_at = ?2 AND +owner <= 0`},
	engine.OpPublish: {sql: `
		INSERT INTO {ns}_outbox (message_id, exchange, routing_key, body, content_type, headers, drop_unroutable, created_at, next_at)
		VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8)`},
	engine.OpLeaseEvents: {sql: `
		UPDATE {ns}_outbox SET next_at = ?3 WHERE seq IN (
			SELECT seq FROM (SELECT seq, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM (
				SELECT seq, length(body) AS size FROM {ns}_outbox WHERE (refusals > 0) = ?6 AND next_at BETWEEN ?1 AND ?2
				ORDER BY next_at, seq LIMIT ?4))
			WHERE before < ?5)
		RETURNING seq, message_id, exchange, routing_key, body, content_type, headers, drop_unroutable, refusals`},
	engine.OpSent:   {sql: `DELETE FROM {ns}_outbox WHERE seq = ?`},
	engine.OpUnsent: {sql: `UPDATE {ns}_outbox SET next_at = ?2, refusals = ?3, error = ?4 WHERE seq = ?1`},
	engine.OpLeaseIntake: {sql: `
		UPDATE {ns}_intake SET next_at = ?2 WHERE seq IN (
			SELECT seq FROM (SELECT seq, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM (
				SELECT seq, length(payload) AS size FROM {ns}_intake WHERE next_at <= ?1 ORDER BY next_at, seq LIMIT ?3))
			WHERE before < ?4)
		RETURNING seq, tenant, type, key, payload`},
	engine.OpTaken: {sql: `DELETE FROM {ns}_intake WHERE seq = ?`},
	engine.OpPeekRelays: {sql: `SELECT
		EXISTS (SELECT 1 FROM {ns}_due WHERE announce_at BETWEEN ?1 AND ?2),
		EXISTS (SELECT 1 FROM {ns}_outbox WHERE (refusals > 0) = 0 AND next_at BETWEEN ?1 AND ?2),
		EXISTS (SELECT 1 FROM {ns}_outbox WHERE (refusals > 0) = 1 AND next_at BETWEEN ?1 AND ?2),
		EXISTS (SELECT 1 FROM {ns}_intake WHERE next_at <= ?2)`},

	engine.OpBeat: {sql: `
		INSERT INTO {ns}_processes (id, beats, host, pid, started_at, seen_at) VALUES (?1, 1, ?2, ?3, ?4, ?4)
		ON CONFLICT (id) DO UPDATE SET beats = beats + 1, seen_at = ?4`},
	engine.OpBeats:  {sql: `SELECT id, beats FROM {ns}_processes`},
	engine.OpRetire: {sql: `DELETE FROM {ns}_processes WHERE id = ?`},
}
