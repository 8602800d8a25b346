package sqltext

import (
	"strings"
	"testing"
)

var (
	both     = []Dialect{Postgres, SQLite}
	postgres = []Dialect{Postgres}
	sqlite   = []Dialect{SQLite}
)

const (
	shared = "(shared)"
	alone  = "(alone)"

	ordinary = `UPDATE accounts SET balance = balance + $1, note = 'paid; thanks' WHERE id = $2 AND (balance + $1) >= 0`
	trigger  = `CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT CASE WHEN 1 THEN 2 END; DELETE FROM t; END`
	routine  = `CREATE OR REPLACE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 2 END; SELECT 1; END`
)

var verdicts = []struct {
	dialects []Dialect
	queued   string // shared, alone or part of the error
	live     bool
	texts    []string
}{
	{both, shared, true, []string{
		ordinary, "\uFEFFINSERT INTO t VALUES (1);\r\n-- done", "; SELECT 1;;", `SELECT 'it''s; COMMIT', "a"";end"`, `SELECT '\' /* ; COMMIT */`,
		"INSERT INTO temp (temp) VALUES (1)", "UPDATE t SET commit_id = 1", "SELECT 'set_config(1)', set_config FROM t", "SELECT a$$b",
	}},
	{postgres, shared, true, []string{
		`SELECT E'\'; COMMIT'`, "SELECT e'a' -- c\n'\\'; COMMIT'", "SELECT $$;$$, $a1$ $$; END $a1$", "SELECT 1 /* /* */ ; COMMIT */", routine,
		"COPY t FROM '/f'", "COPY (SELECT 1 FROM stdin) TO '/f'",
	}},
	{sqlite, shared, true, []string{"SELECT `;a`, [;b]", "SELECT 1 -- \r; COMMIT", "SELECT 1 /* open; COMMIT", trigger, "INSERT OR REPLACE INTO temp VALUES (1)"}},
	{postgres, alone, true, []string{
		"set local a.b = 1", "SET CONSTRAINTS ALL DEFERRED", "SET LOCAL transaction.id = 1", "LOCK t", "DECLARE c CURSOR FOR SELECT 1", "DO $$BEGIN NULL; END$$",
		"SELECT pg_catalog.set_config('a.b', concat($1, false), TRUE)", "SELECT pg_try_advisory_xact_lock (1)",
		"CREATE GLOBAL TEMPORARY TABLE x (a int)", "CREATE OR REPLACE TEMP VIEW v AS SELECT 1", "SELECT 1 INTO TEMP x", "CREATE TABLE pg_temp.x (a int)",
	}},
	{sqlite, alone, true, []string{"CREATE TEMP TABLE x (a)", `CREATE TABLE "temp".x (a)`}},
	{both, "empty", true, []string{"", "\uFEFF ;\n", "-- ping"}},
	{both, "more than one", true, []string{"SELECT 1; SELECT 2"}},
	{sqlite, "more than one", true, []string{trigger + "; SELECT 1"}},
	{both, "live transaction", true, []string{"SAVEPOINT s", "RELEASE s", "ROLLBACK TO s", "rollback transaction to savepoint s"}},
	{sqlite, "PRAGMA", true, []string{"PRAGMA foreign_keys", "PRAGMA main.table_info(t);"}},
	{both, "NUL", false, []string{"SELECT '\x00'"}},
	{both, "unclosed", false, []string{"SELECT 'a''", `SELECT "a`, `'`}},
	{postgres, "unclosed", false, []string{"SELECT $a$ $b$", "SELECT /* /* */", `SELECT E'\'`, `SELECT E'\`}},
	{sqlite, "no END", false, []string{strings.TrimSuffix(trigger, "END")}},
	{both, "transaction control", false, []string{
		"BEGIN", "START TRANSACTION", "\uFEFF/**/cOmMiT", "END", "ROLLBACK", "ABORT", "COMMIT AND CHAIN", "ROLLBACK WORK AND CHAIN", "ROLLBACK; TO",
		"PREPARE TRANSACTION 'x'", "SET TRANSACTION READ ONLY", "SET LOCAL TRANSACTION READ ONLY", "SAVEPOINT s; COMMIT", `SELECT '\'; COMMIT --'`,
	}},
	{postgres, "transaction control", false, []string{
		"SELECT 1 -- \r; COMMIT", `SELECT date'\'; COMMIT --'`, "SELECT a[1; COMMIT; ]", routine + "; END", "CREATE PROCEDURE p() BEGIN ATOMIC END; END",
		"CREATE FUNCTION f() RETURNS int RETURN (SELECT begin atomic FROM t); END", "CREATE TRIGGER g AFTER INSERT ON t EXECUTE FUNCTION f(); END",
	}},
	{sqlite, "transaction control", false, []string{
		"SELECT 1 /* /* */ ; COMMIT --*/", `SELECT e'\'; COMMIT --'`, "SELECT 1;\uFEFFCOMMIT", "SELECT $a('); COMMIT --')", trigger + "; END",
		"INSERT OR ROLLBACK INTO t VALUES (1)", "WITH x AS (SELECT 1) UPDATE OR ROLLBACK t SET a = 1",
	}},
	{postgres, "session", false, []string{
		"SET a = 1", "SET SESSION a = 1", "SET local.a = 1", "SET ROLE r", "RESET ALL", "DISCARD ALL", "LISTEN c", "UNLISTEN *", "PREPARE p AS SELECT 1", "DEALLOCATE p",
		"SELECT set_config('a.b', 'true', false)", `SELECT "set_config"('a.b', '', $1)`, "SELECT set_config('a.b', '', NOT true)",
		"SELECT set_config('a.b', set_config('a.c', '', false), true)", "SELECT set_config('a.b', set_config('a.c', '', true), false)",
		"SELECT pg_advisory_xact_lock(1), PG_ADVISORY_LOCK(1)", "SELECT pg_advisory_unlock_all()", "DECLARE c CURSOR WITH HOLD FOR SELECT 1",
	}},
	{sqlite, "session", false, []string{
		"PRAGMA foreign_keys = 0", "PRAGMA main.synchronous(0)", "PRAGMA optimize", "PRAGMA 'optimize'", "EXPLAIN PRAGMA query_only = 1", "ATTACH 'f' AS f", "DETACH f", "VACUUM",
	}},
	{postgres, "COPY", false, []string{"COPY t (a) FROM STDIN", "copy (select 1) to stdout"}},
}

func TestVerdicts(t *testing.T) {
	for _, v := range verdicts {
		for _, d := range v.dialects {
			for _, sql := range v.texts {
				got := shared
				if lone, err := Queued(d, sql); err != nil {
					got = err.Error()
				} else if lone {
					got = alone
				}
				if !strings.Contains(got, v.queued) {
					t.Errorf("Queued(%d, %q): %s, want %s", d, sql, got, v.queued)
				}
				if err := Live(d, sql); (err == nil) != v.live {
					t.Errorf("Live(%d, %q) = %v", d, sql, err)
				}
			}
		}
	}
}

func TestQueuedDoesNotAllocate(t *testing.T) {
	for _, d := range both {
		if n := testing.AllocsPerRun(10, func() { _, _ = Queued(d, ordinary) }); n > 0 {
			t.Errorf("dialect %d: %v allocations", d, n)
		}
	}
}

func BenchmarkQueued(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Queued(Postgres, ordinary); err != nil {
			b.Fatal(err)
		}
	}
}
