package sqltext

import (
	"database/sql"
	"flag"
	"os"
	"strings"
	"testing"

	_ "modernc.org/sqlite"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line still overrides it
		panic(err)
	}
	os.Exit(m.Run())
}

var noise = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
	"'", `"`, "`", "[", "]", `\`, "--", "/*", "*/", "$$", "\n", "\r", " ", "@x", "$1", "; COMMIT;",
}), 0, 6), func(parts []string) string { return strings.Join(parts, "") })

func TestQuotedTextIsInert(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := noise.Draw(t, "text")
		quote := func(q string) string { return q + strings.ReplaceAll(text, q, q+q) + q }
		forms := [][]string{
			Postgres: {quote("'"), quote(`"`), "$q$" + text + "$q$", "E" + strings.ReplaceAll(quote("'"), `\`, `\\`)},
			SQLite:   {quote("'"), quote(`"`), quote("`")},
		}
		for _, d := range both {
			for _, form := range forms[d] {
				query := "SELECT " + form + ", @y"
				if lone, err := Queued(d, query); lone || err != nil {
					t.Fatalf("Queued(%d, %q) = %v, %v", d, query, lone, err)
				}
				if bound, _, err := Bind(d, query); err != nil || bound != "SELECT "+form+", $1" {
					t.Fatalf("Bind(%d, %q) = %q, %v", d, query, bound, err)
				}
				if Live(d, query+"; END") == nil {
					t.Fatalf("Live(%d) missed the END after %q", d, query)
				}
			}
		}
	})
}

func TestLiveAgreesWithSQLite(t *testing.T) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(1)
	ctx := t.Context()
	wrappers := [][2]string{{"'", "'"}, {`"`, `"`}, {"`", "`"}, {"[", "]"}, {"/*", "*/"}, {"--", "\n"}, {"; " + trigger + "--", "\n"}}
	rapid.Check(t, func(t *rapid.T) {
		for _, w := range wrappers {
			query := "SELECT 1 " + w[0] + noise.Draw(t, "text") + w[1] + rapid.SampledFrom([]string{"", "; END", "; ROLLBACK"}).Draw(t, "tail")
			if _, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS t (a); DROP TRIGGER IF EXISTS g; BEGIN"); err != nil {
				t.Fatal(err)
			}
			_, failed := db.ExecContext(ctx, query)
			_, ended := db.ExecContext(ctx, "ROLLBACK")
			refused := Live(SQLite, query)
			if (ended != nil && refused == nil) || (ended == nil && failed == nil && refused != nil) {
				t.Fatalf("Live(%q) = %v; SQLite: %v, then %v", query, refused, failed, ended)
			}
		}
	})
}
