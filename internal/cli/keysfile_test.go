package cli

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

// keysIn gives each key, "!N" for an invalid line N, and the error that ended the file.
func keysIn(r io.Reader, column string) (keys []string, _ error) {
	for key, err := range (Import{Column: column}).readFile(r) {
		if err != nil {
			return keys, err
		}
		if key.invalid != nil {
			key.value = fmt.Sprint("!", key.number)
		}
		keys = append(keys, key.value)
	}
	return keys, nil
}

func TestKeyFiles(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("a\r\né\r\n")
	for name, c := range map[string]struct{ file, column, keys, stop string }{
		"a mark, CRLF and blank lines":  {file: "\ufeffa\r\n\r\n  \r\nb", keys: "a b"},
		"UTF-16":                        {file: wide, keys: "a é"},
		"joined files":                  {file: "\ufeffa\n\ufeffb\n", keys: "a b"},
		"quotes":                        {file: "\"a\"\n\"b,\"\"c\"\"\"\n", keys: `a b,"c"`},
		"a header is never guessed":     {file: "message_id\na\n", keys: "message_id a"},
		"doubtful lines":                {file: "a\nb,c\n d\ne\\\\f\n1.23457E+15\n12e+5\n", keys: "a !2 !3 !4 !5 12e+5"},
		"psql's table":                  {file: " message_id \n------------\n a\n(1 row)\n", stop: "psql --csv"},
		"psql's columns":                {file: "a|2026-01-01\n", stop: "separator"},
		"COPY's columns":                {file: "a\t2026-01-01\n", stop: "separator"},
		"semicolons":                    {file: "a;2026-01-01\n", stop: "separator"},
		"CR alone":                      {file: "a\rb\r", stop: "CR alone"},
		"CR alone, with a header":       {file: "id,at\ra,1\r", column: "id", stop: "CR alone"},
		"a header that was retyped":     {file: "At; ID \n1;a\n", column: "id", keys: "a"},
		"a stray quote":                 {file: "a\nb\"c\nd\n", keys: "a", stop: "line 2"},
		"a column":                      {file: "\ufeff\"note\",id\n\"two\nlines\",a|b\n,\nx\nx,y,z\nx,c\n", column: "id", keys: "a|b !5 !6 c"},
		"a column that is missing":      {file: "key,at\na,1\n", column: "id", stop: `["key" "at"]`},
		"a title above the header":      {file: "Export\nid,at\na,1\n", column: "id", stop: "first line must be a header"},
		"a column among semicolons":     {file: ";\r\n\"sum, EUR\";id\r\n1,50;a,b\r\n", column: "id", keys: "a,b"},
		"a column among tabs":           {file: "id\tat\na;b\t1\n", column: "id", keys: "a;b"},
		"a column that is there twice":  {file: "id,id\na,b\n", column: "id", stop: "one column"},
		"a quote that swallows the end": {file: "a\n\"" + strings.Repeat("x", maxRecord+8192), keys: "a", stop: "16 MiB"},
	} {
		keys, err := keysIn(strings.NewReader(c.file), c.column)
		if got := strings.Join(keys, " "); got != c.keys || (err == nil) != (c.stop == "") || !strings.Contains(fmt.Sprint(err), c.stop) {
			t.Errorf("%s: got %q, %v; want %q, %q", name, got, err, c.keys, c.stop)
		}
	}
}

func TestKeyCutShortByAFailureIsNotRead(t *testing.T) {
	broken := errors.New("broken")
	for _, column := range []string{"", "id"} {
		keys, err := keysIn(io.MultiReader(strings.NewReader(column+"\npay-1\npay-2"), iotest.ErrReader(broken)), column)
		if !slices.Equal(keys, []string{"pay-1"}) || !errors.Is(err, broken) {
			t.Errorf("column %q: got %q, %v", column, keys, err)
		}
	}
}

func TestKeysSurviveCSV(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.StringMatching(`[a"é,;|\\]([a"é,;|\\\t ]*[a",\\])?`)).Draw(t, "keys")
		var file strings.Builder
		file.WriteString(rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "mark"))
		out := csv.NewWriter(&file)
		out.UseCRLF = rapid.Bool().Draw(t, "CRLF")
		out.Comma = rapid.SampledFrom([]rune(",;\t")).Draw(t, "separator")
		records := [][]string{{"note", "id"}}
		for _, key := range want {
			records = append(records, []string{rapid.String().Draw(t, "note"), key})
		}
		if err := out.WriteAll(records); err != nil {
			t.Fatal(err)
		}
		if got, err := keysIn(strings.NewReader(file.String()), "id"); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
