//go:build linux || darwin

package doctest

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// A listing names the blocks of a page that begin with some text.
type listing struct{ page, begins string }

func (l listing) names(b block) bool {
	return b.page == l.page && strings.HasPrefix(strings.TrimSpace(b.code), l.begins)
}

func (l listing) blocks(t *testing.T) []block {
	found := slices.DeleteFunc(parse(l.page, project.read(l.page)).blocks, func(b block) bool { return !l.names(b) })
	if len(found) == 0 {
		t.Fatalf("no block of %s begins with %q", l.page, l.begins)
	}
	return found
}

func listed[V any](list map[listing]V, b block) bool {
	for l := range list {
		if l.names(b) {
			return true
		}
	}
	return false
}

func (s sources) vouch(t *testing.T, b block) error {
	if b.language == "text" || listed(runs, b) || listed(unrun, b) {
		return nil
	}
	err := s.quote(b)
	if err != nil && b.language == "toml" {
		refusal := load(t, b.code)
		if refusal == nil {
			return nil
		}
		err = errors.Join(err, refusal)
	}
	return err
}

func TestEveryBlockIsChecked(t *testing.T) {
	t.Parallel()
	sources := project.sources()
	for _, p := range project.pages() {
		for _, b := range p.blocks {
			if err := sources.vouch(t, b); err != nil {
				t.Errorf("%s: nothing checks this %q block: %v", b.place, b.language, err)
			}
		}
	}
	if t.Failed() {
		t.Log("`go doc ./internal/doctest` says what a block may be")
	}
}

var sample = tree{fstest.MapFS{
	"a/main.go":      {Data: []byte("func a() {\n\tone()\n\ttwo()\n\n\tthree()\n}\nconst help = `\nonceward help\n`")},
	"a/main_test.go": {Data: []byte(`run("used.sql")`)},
	"a/used.sql":     {Data: []byte("SELECT 1;")},
	"a/spare.sql":    {Data: []byte("SELECT 2;")},
	"docs/a.md":      {Data: []byte("# The `a` page, again\n## Twice\n## Twice\n```sh\n# Comment\n```\n")},
}}

func TestOnlyTrueBlocksPass(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]bool{
		"```go\none()\ntwo()\nthree()\n```":        true,
		"  ~~~go\n  one()\n// ...\nthree()\n  ~~~": true,
		"```sql\nSELECT 1;\n```":                   true,
		"```text\nanything\n```":                   true,
		"```toml\nlog_level = 'warn'\n```":         true,
		"```go\none()\nthree()\n```":               false,
		"```go\nthree()\n// ...\none()\n```":       false,
		"```go\nne()\n```":                         false,
		"```go\n// ...\n```":                       false,
		"```sql\nSELECT 2;\n```":                   false,
		"```sh\nonceward help\n```":                false,
		"```\nanything\n```":                       false,
		"```toml\nlog_depth = 'warn'\n```":         false,
	} {
		if err := sample.sources().vouch(t, parse("README.md", text).blocks[0]); (err == nil) != want {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestOnlyTrueLinksPass(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]bool{
		"[a](../a)":                  true,
		"[`a`](#the-a-page-again)":   true,
		"[a](a.md#twice-1)":          true,
		"[a](https://example.com/b)": true,
		"![a](b.png)":                false,
		"[a]: b.md":                  false,
		"[a](a.md#twice-2)":          false,
		"[a](a.md#comment)":          false,
		"[a](../../outside.md)":      false,
	} {
		if err := sample.follow(parse("docs/a.md", text).links[0]); (err == nil) != want {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
