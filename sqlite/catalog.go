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
	claims   = `RETURNING id, run_at, attempt, spent, crashes, since, place, line`
	unpaused = `NOT EXISTS (SELECT 1 FROM {ns}_types WHERE name = ?4 AND paused)`
	released = `crashes = crashes + ?1, claim = 0, owner = CASE WHEN crashes + ?1 >= ?2 THEN -1 ELSE 0 END,
		priority = CASE WHEN crashes + ?1 >= ?2 THEN min(crashes + ?1 - ?2, 1) ELSE priority END`
	ranged = `SELECT id, created_at, coalesce(length(payload), 0) + coalesce(length(result), 0) FROM {ns}_jobs j
		WHERE tenant = ?1 AND type = ?2 AND status = ?3 AND created_at >= ?4 AND created_at < ?5 AND ?7 IN ('', cause)
			AND (?6 = '' OR cause = ?6 OR instr((SELECT error FROM {ns}_failures WHERE job = j.id ORDER BY seq DESC LIMIT 1), ?6))`
	expired      = `id = ? AND status = ? AND finished_at < ?`
	countColumns = `(at, tenant, type, metric, cause, n) VALUES (?, ?, ?, ?, ?, ?)`
)

// A condition such as "+owner = x" keeps the planner to the index on id.
var catalog = map[engine.Op]statement{
	engine.OpEnter:     {sql: `SAVEPOINT {ns}_joined`},
	engine.OpLeave:     {sql: `RELEASE {ns}_joined`},
	engine.OpUndo:      {sql: `ROLLBACK TO {ns}_joined; RELEASE {ns}_joined`},
	engine.OpInstalled: {sql: `SELECT count(*) FROM sqlite_master WHERE name = '{ns}_meta'`},
	engine.OpHidden:    {sql: `SELECT '' WHERE false`},
	engine.OpVersion:   {sql: `SELECT version, installation FROM {ns}_meta`},

	engine.OpInsert: {echo: true, sql: `
		INSERT INTO {ns}_jobs (id, tenant, type, key, fingerprint, result, shelf, status, attempts, cause, finished_at, payload, extras, created_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING`},
	engine.OpInsertDone: {echo: true, sql: `
		INSERT INTO {ns}_jobs (id, tenant, type, key, fingerprint, result, shelf, status, attempts, finished_at, created_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, 'completed', 1, ?8, ?8) ON CONFLICT (id) DO NOTHING`},
	engine.OpSettle: {sql: `
		UPDATE {ns}_jobs SET result = ?2, shelf = ?3, status = ?4, attempts = ?5, cause = ?6, finished_at = ?7,
			payload = coalesce(?8, payload), extras = coalesce(?9, extras)
		WHERE id = ?1`},
	engine.OpCorrect:      {sql: `UPDATE {ns}_jobs SET original = coalesce(original, payload), payload = ?2 WHERE id = ?1`},
	engine.OpCount:        {sql: `UPDATE {ns}_jobs SET duplicates = duplicates + ?2 WHERE id = ?1`},
	engine.OpFail:         {sql: `INSERT INTO {ns}_failures (job, attempt, error, at) VALUES (?, ?, ?, ?)`},
	engine.OpFingerprints: {sql: `SELECT id, fingerprint FROM {ns}_jobs WHERE id = ?`},
	engine.OpBodies:       {sql: `SELECT id, tenant, type, key, coalesce(cause, ''), payload, extras FROM {ns}_jobs WHERE id = ?`},
	engine.OpLock: {sql: `
		SELECT id, tenant, type, key, status, attempts, coalesce(cause, ''), extras, coalesce(length(payload), -1)
		FROM {ns}_jobs WHERE id = ?`},
	engine.OpRecords: {sql: `
		SELECT j.id, tenant, j.type, key, status, attempts, duplicates, payload, original, extras, result, created_at, finished_at,
			d.run_at, coalesce(d.owner, 0),
			CASE d.owner WHEN -2 THEN (SELECT id FROM {ns}_due WHERE line = d.line ORDER BY place LIMIT 1) END
		FROM {ns}_jobs j LEFT JOIN {ns}_due d ON d.id = j.id WHERE j.id = ?`},
	engine.OpFailures:       {sql: `SELECT job, attempt, at, error FROM {ns}_failures WHERE job = ? ORDER BY seq`},
	engine.OpNewest:         {sql: ranged + ` AND shelf = ?11 AND (+created_at <> ?8 OR +id < ?9) ORDER BY created_at DESC, id DESC LIMIT ?10`},
	engine.OpOldest:         {sql: ranged + ` AND shelf = ?11 AND (+created_at <> ?8 OR +id > ?9) ORDER BY created_at, id LIMIT ?10`},
	engine.OpKeyed:          {sql: ranged + ` AND id = ?8`},
	engine.OpPurge:          {echo: true, sql: `DELETE FROM {ns}_jobs WHERE ` + expired},
	engine.OpStrip:          {sql: `UPDATE {ns}_jobs SET payload = NULL, original = NULL, extras = NULL, result = NULL WHERE ` + expired},
	engine.OpForgetFailures: {sql: `DELETE FROM {ns}_failures WHERE job = ?`},

	engine.OpSchedule: {sql: `
		INSERT INTO {ns}_due (id, type, owner, priority, run_at, announce_at, attempt, spent, crashes, since, size, line, place, shelf)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`},
	engine.OpLockDue:    {sql: `SELECT id, owner, place FROM {ns}_due WHERE id = ?`},
	engine.OpUnschedule: {sql: `DELETE FROM {ns}_due WHERE id = ?`},
	engine.OpRedeem:     {echo: true, sql: `DELETE FROM {ns}_due WHERE id = ? AND claim = ? AND +owner = ?`},
	engine.OpClaim: {sql: `
		UPDATE {ns}_due SET ` + claimed + ` WHERE rowid IN (
			SELECT r FROM (SELECT r, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM (
				SELECT rowid AS r, size FROM {ns}_due
				WHERE owner = ?5 AND shelf = ?11 AND type = ?4 AND priority = ?6 AND run_at BETWEEN ?7 AND ?8 AND ` + unpaused + `
				ORDER BY run_at LIMIT ?9))
			WHERE before < ?10) ` + claims},
	engine.OpClaimNamed: {sql: `
		UPDATE {ns}_due SET ` + claimed + `
		WHERE id = ?5 AND attempt = ?6 AND run_at = ?7 AND +owner = 0 AND type = ?4 AND ` + unpaused + ` ` + claims},
	engine.OpClaims: {sql: `SELECT DISTINCT owner, claim FROM {ns}_due WHERE owner > 0`},
	engine.OpRelease: {sql: `
		UPDATE {ns}_due SET ` + released + `, announce_at = CASE WHEN priority = 0 THEN run_at END WHERE owner = ?3 AND claim = ?4`},
	engine.OpReleaseNamed: {sql: `
		UPDATE {ns}_due SET ` + released + ` WHERE id = ?4 AND attempt = ?5 AND run_at = ?6 AND +owner > 0 AND owner <> ?3 AND place = 0`},
	engine.OpPeek: {sql: `
		SELECT type, owner, priority, run_at FROM {ns}_due
		WHERE owner = ?3 AND shelf = ?6 AND type = ?2 AND priority = ?4 AND run_at BETWEEN ?1 AND ?5 ORDER BY run_at LIMIT 1`},

	engine.OpLockLines: {sql: `
		INSERT INTO {ns}_lines (id, last) SELECT ?1, ?2 WHERE ?2 > 0 ON CONFLICT (id) DO UPDATE SET last = last + ?2 RETURNING id, last`},
	engine.OpPromote: {sql: `
		UPDATE {ns}_due SET owner = 0, run_at = max(run_at, ?2), announce_at = CASE WHEN priority = 0 THEN max(run_at, ?2) END
		WHERE rowid = (SELECT rowid FROM {ns}_due WHERE line = ?1 ORDER BY place LIMIT 1) AND +owner = -2
		RETURNING type, priority`},
	engine.OpPromoteEvents: {sql: `
		UPDATE {ns}_outbox SET next_at = ?2 WHERE seq = (SELECT min(seq) FROM {ns}_outbox WHERE line = ?1) AND next_at IS NULL`},
	engine.OpCloseLines: {sql: `
		DELETE FROM {ns}_lines WHERE id = ?1
			AND NOT EXISTS (SELECT 1 FROM {ns}_due WHERE line = ?1) AND NOT EXISTS (SELECT 1 FROM {ns}_outbox WHERE line = ?1)`},
	engine.OpHead:     {sql: `SELECT id FROM {ns}_due WHERE line = ? ORDER BY place LIMIT 1`},
	engine.OpLockType: {sql: `SELECT next_at FROM {ns}_types WHERE name = ?`},
	engine.OpRunning: {sql: `
		SELECT count(*) FROM {ns}_due
		WHERE owner > 0 AND (type = ?1 OR 'type ' || type IN (SELECT name FROM {ns}_names WHERE value = ?1))`},
	engine.OpPace:   {sql: `INSERT INTO {ns}_types (name, next_at) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET next_at = ?2`},
	engine.OpPause:  {sql: `INSERT INTO {ns}_types (name, paused) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET paused = ?2`},
	engine.OpPaused: {sql: `SELECT name FROM {ns}_types WHERE paused`},
	engine.OpNames:  {sql: `SELECT name, value FROM {ns}_names`},
	engine.OpName:   {sql: `INSERT INTO {ns}_names (name, value) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = ?2`},
	engine.OpTick: {sql: `
		INSERT INTO {ns}_schedules (id, last_at) VALUES (?1, ?2)
		ON CONFLICT (id) DO UPDATE SET last_at = CASE WHEN ?3 THEN max(last_at, ?2) ELSE last_at END RETURNING last_at`},

	engine.OpLogCounts: {sql: `INSERT INTO {ns}_count_log ` + countColumns},
	engine.OpDrainCounts: {sql: `
		DELETE FROM {ns}_count_log WHERE rowid IN (SELECT rowid FROM {ns}_count_log LIMIT ?)
		RETURNING at, tenant, type, metric, cause, n`},
	engine.OpAddCounts:   {sql: `INSERT INTO {ns}_counts ` + countColumns + ` ON CONFLICT DO UPDATE SET n = n + excluded.n`},
	engine.OpPruneCounts: {sql: `DELETE FROM {ns}_counts WHERE at >= ?1 AND at < ?2 AND (+at > ?1 OR n = 0 AND cause <> '')`},
	engine.OpCounts: {sql: `
		SELECT at - at % 60000000, '', type, metric, cause, sum(n) FROM (
			SELECT * FROM {ns}_counts WHERE at BETWEEN ?2 AND ?3 UNION ALL SELECT * FROM {ns}_count_log WHERE at >= ?2)
		WHERE ?1 IN ('*', tenant) GROUP BY 1, 3, 4, 5`},
	engine.OpCounted: {sql: `
		SELECT tenant, type FROM {ns}_counts WHERE at = 1 AND ?1 IN ('*', tenant)
		UNION SELECT tenant, type FROM {ns}_count_log WHERE ?1 IN ('*', tenant)`},

	engine.OpLeaseNotices: {sql: `
		UPDATE {ns}_due SET announce_at = ?3 WHERE rowid IN (
			SELECT rowid FROM {ns}_due WHERE announce_at BETWEEN ?1 AND ?2 ORDER BY announce_at LIMIT ?4)
		RETURNING id, type, attempt, run_at, size, place`},
	engine.OpAnnounce: {sql: `UPDATE {ns}_due SET announce_at = ?3 WHERE id = ?1 AND run_at = ?2 AND +owner <= 0`},
	engine.OpPublish: {sql: `
		INSERT INTO {ns}_outbox (message_id, exchange, routing_key, body, content_type, headers, drop_unroutable, line, next_at, created_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`},
	engine.OpLeaseEvents: {sql: `
		UPDATE {ns}_outbox SET next_at = ?3 WHERE seq IN (
			SELECT seq FROM (SELECT seq, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM (
				SELECT seq, length(body) AS size FROM {ns}_outbox WHERE (refusals > 0) = ?6 AND next_at BETWEEN ?1 AND ?2
				ORDER BY next_at, seq LIMIT ?4))
			WHERE before < ?5)
		RETURNING seq, message_id, exchange, routing_key, body, content_type, headers, drop_unroutable, refusals, line`},
	engine.OpSent:      {sql: `DELETE FROM {ns}_outbox WHERE seq = ?`},
	engine.OpUnsent:    {sql: `UPDATE {ns}_outbox SET next_at = ?2, refusals = ?3, error = ?4 WHERE seq = ?1`},
	engine.OpEventLine: {sql: `SELECT line FROM {ns}_outbox WHERE seq = ?`},
	engine.OpOutbox: {sql: `
		SELECT seq, message_id, exchange, routing_key, length(body), refusals, coalesce(error, ''), created_at, next_at
		FROM {ns}_outbox WHERE seq > ? ORDER BY seq LIMIT ?`},
	engine.OpOutboxSize: {sql: `SELECT
		(SELECT count(*) FROM (SELECT 1 FROM {ns}_outbox LIMIT ?1)),
		(SELECT count(*) FROM (SELECT 1 FROM {ns}_outbox WHERE (refusals > 0) = 1 LIMIT ?1)),
		(SELECT created_at FROM {ns}_outbox ORDER BY seq LIMIT 1),
		(SELECT count(*) FROM (SELECT 1 FROM {ns}_intake LIMIT ?1))`},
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
	engine.OpBeats: {sql: `SELECT id, beats FROM {ns}_processes`},
	engine.OpProcesses: {sql: `
		SELECT host, pid, started_at, seen_at, (SELECT count(*) FROM {ns}_due WHERE owner = p.id) FROM {ns}_processes p ORDER BY started_at`},
	engine.OpRetire: {sql: `DELETE FROM {ns}_processes WHERE id = ?`},
}
