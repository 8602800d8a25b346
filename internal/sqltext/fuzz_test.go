package sqltext

import (
	"database/sql"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/internal/testenv"
)

func tokens(d Dialect, text string) (all []token) {
	l := newLexer(d, text)
	for t := l.next(); t.kind != endOfText; t = l.next() {
		all = append(all, t)
	}
	return all
}

func FuzzText(f *testing.F) {
	for _, v := range verdicts {
		for _, text := range v.texts {
			f.Add(text)
		}
	}
	f.Add("SELECT @a::int, b<@c, d<<@a LIMIT@e")
	f.Fuzz(func(t *testing.T, text string) {
		for _, d := range both {
			if _, err := Queued(d, text); err == nil && Live(d, text) != nil {
				t.Fatalf("dialect %d: it may be queued but not run live", d)
			}
			bound, names, err := Bind(d, text)
			if err != nil {
				continue
			}
			want := tokens(d, text)
			for i, tok := range want {
				if tok.kind == parameter {
					want[i].text = "$" + strconv.Itoa(1+slices.Index(names, tok.text[1:]))
				}
			}
			if got := tokens(d, byteOrderMark+bound); !slices.Equal(got, want) {
				t.Fatalf("dialect %d: Bind changed more than the parameters: %q", d, bound)
			}
		}
	})
}

// pieces are all that the fuzzer can say to a database, so nothing it runs reaches a file or never ends.
var pieces = []string{
	"SELECT 1", "SELECT ", " ", "\n", "\r", "\t", "\f", "\v", byteOrderMark, ";", ",", ".", "(", ")", "[", "]", "'", `"`, "`", `\`,
	"--", "/*", "*/", "-", "*", "/", "$$", "$a$", "$", "#", ":", "::text", "?", "@", "@x", "@y", "<", "<<", "^", "||", "=",
	"1", "1e", "0x", "_", "a", "é", "E", "x", "B", "N", "U&", " UESCAPE ", " AS ", " LIMIT",
	"COMMIT", "END", "ROLLBACK", "ABORT", "BEGIN", " TRANSACTION", " WORK", " AND CHAIN", "SAVEPOINT s", " TO s", "EXPLAIN ", "QUERY PLAN ",
	"SET ", "LOCAL ", "SESSION ", "application_name='changed'", "set_config('application_name','changed',", "true", "false",
	"PRAGMA ", "main.", "recursive_triggers", "INSERT ", "OR ", " INTO t VALUES (NULL)", " CASE WHEN true THEN 1 ", " ATOMIC ",
	"CREATE TRIGGER g AFTER DELETE ON t BEGIN ", "CREATE OR REPLACE PROCEDURE p() BEGIN ATOMIC ",
}

func spell(choices []byte) string {
	var text strings.Builder
	for _, choice := range choices {
		text.WriteString(pieces[int(choice)%len(pieces)])
	}
	return text.String()
}

// addSpelled seeds with texts whose pieces are set apart by bars.
func addSpelled(f *testing.F, texts ...string) {
	for _, text := range append(texts, "SELECT 1|;|COMMIT", "SELECT |'|;|END|'|--|\n|;|END", "SELECT |@x|,|'|@y|'|/*|@y|*/| LIMIT|@y",
		"SAVEPOINT s|;|ROLLBACK| TRANSACTION| TO s", "SELECT | CASE WHEN true THEN 1 |END") {
		var choices []byte
		for piece := range strings.SplitSeq(text, "|") {
			if !slices.Contains(pieces, piece) {
				f.Fatalf("%q is not a piece", piece)
			}
			choices = append(choices, byte(slices.Index(pieces, piece)))
		}
		f.Add(choices)
	}
}

// outcome is what a database made of a text, inside a transaction.
type outcome struct {
	failure        error
	ended, changed bool // the transaction, and the session
}

func (o outcome) agrees(t *testing.T, d Dialect, text string) {
	t.Helper()
	if refusal := Live(d, text); refusal == nil && (o.ended || o.changed) {
		t.Fatalf("%q is allowed, yet %+v", text, o)
	}
	if _, _, err := survey(d, text); err != nil && o.failure == nil {
		t.Fatalf("%q runs, yet %v", text, err)
	}
}

func FuzzAgainstSQLite(f *testing.F) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(1)
	addSpelled(f, "CREATE TRIGGER g AFTER DELETE ON t BEGIN |SELECT 1|;|END|;|END", "EXPLAIN |PRAGMA |main.|recursive_triggers|=|1",
		"INSERT |OR |ROLLBACK| INTO t VALUES (NULL)", "SELECT 1|[|;|]|;|"+byteOrderMark+"|END")
	f.Fuzz(func(t *testing.T, choices []byte) {
		run := func(text string, arguments int) (o outcome) {
			const reset = "PRAGMA recursive_triggers = 0; CREATE TABLE IF NOT EXISTS t (a NOT NULL); DROP TRIGGER IF EXISTS g; BEGIN; SAVEPOINT mark"
			if _, err := db.Exec(reset); err != nil {
				t.Fatal(err)
			}
			_, o.failure = db.Exec(text, slices.Repeat([]any{1}, arguments)...)
			_, lost := db.Exec("ROLLBACK TO mark")
			_, _ = db.Exec("ROLLBACK") // there may be no transaction left
			if err := db.QueryRow("PRAGMA recursive_triggers").Scan(&o.changed); err != nil {
				t.Fatal(err)
			}
			o.ended = lost != nil
			return o
		}
		text := spell(choices)
		run(text, len(choices)).agrees(t, SQLite, text)
		bound, names, err := Bind(SQLite, text)
		if err != nil {
			return
		}
		if err := run(bound, len(names)).failure; err != nil && strings.HasPrefix(err.Error(), "missing") {
			t.Fatalf("%q has more parameters than %q: %v", bound, names, err)
		}
		if len(names) > 0 && run(bound, len(names)-1).failure == nil {
			t.Fatalf("%q has fewer parameters than %q", bound, names)
		}
	})
}

func FuzzAgainstPostgres(f *testing.F) {
	conn, err := pgconn.Connect(f.Context(), testenv.Postgres(f))
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = conn.Close(f.Context()) })
	addSpelled(f, "CREATE OR REPLACE PROCEDURE p() BEGIN ATOMIC |SELECT 1|;|END|;|END", "SET |LOCAL |application_name='changed'",
		"SELECT |set_config('application_name','changed',|true|)", `SELECT |E|'|\|'|'|`+"\n"+`|'|;|'|;|END`, "SELECT |$a$|$$|;|$a$|,|@x|::text")
	f.Fuzz(func(t *testing.T, choices []byte) {
		run := func(text string) ([]*pgconn.Result, error) { return conn.Exec(t.Context(), text).ReadAll() }
		if _, err := run("SET synchronous_commit = off; SET application_name = 'fuzz'; COMMIT; BEGIN; SAVEPOINT mark"); err != nil {
			t.Fatal(err)
		}
		text := spell(choices)
		results, failure := run(text)
		_, lost := run("RELEASE mark")
		if failure != nil {
			_, lost = run("ROLLBACK TO mark")
		}
		if _, err := run("COMMIT"); err != nil {
			t.Fatal(err)
		}
		outcome{failure, lost != nil, conn.ParameterStatus("application_name") != "fuzz"}.agrees(t, Postgres, text)
		if _, err := Queued(Postgres, text); err == nil && len(results) > 1 {
			t.Fatalf("%q may be queued, yet is %d statements", text, len(results))
		}
		bound, names, err := Bind(Postgres, text)
		if err != nil {
			return
		}
		if described, err := conn.Prepare(t.Context(), "", bound, nil); err == nil && len(described.ParamOIDs) != len(names) {
			t.Fatalf("%q has %d parameters, not %q", bound, len(described.ParamOIDs), names)
		}
	})
}

// Work that grew with the square of the length would not end before the test's timeout.
func TestLongTextsAreReadInOnePass(t *testing.T) {
	for _, c := range [][3]string{
		{"", "/*", ""}, {"", "set_config(", ""}, {"", "EXPLAIN ", ""}, {"", "CREATE FUNCTION begin ", ""}, {"", "CREATE TRIGGER END;", ""},
		{"E''", "\n--\n''", ""}, {"", "E'' ", ""}, {"'", "''", "'"}, {"$a$", "$a", "$a$"}, {"", "$a ", ""}, {"", "$a(", ""}, {"", "@a::", ""}, {"", "@a ", ""},
	} {
		text := c[0] + strings.Repeat(c[1], 1<<20/len(c[1])) + c[2] + ";COMMIT"
		for _, d := range both {
			if bound, _, _ := Bind(d, text); len(bound) > 2*len(text) {
				t.Errorf("dialect %d, %q: binding made %d bytes of %d", d, c, len(bound), len(text))
			}
			_, _ = Queued(d, text)
		}
	}
}
