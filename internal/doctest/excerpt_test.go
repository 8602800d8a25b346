//go:build linux || darwin

package doctest

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// sources are the files from which a block may be quoted.
type sources struct {
	tree
	names []string
	// tests has the text of each file that CI runs by its name or place alone.
	tests map[string]string
}

func (tr tree) sources() sources {
	s := sources{tree: tr, tests: map[string]string{}}
	for _, name := range tr.files() {
		if path.Ext(name) == ".md" || strings.HasPrefix(name, "internal/doctest/") {
			continue
		}
		s.names = append(s.names, name)
		if strings.HasSuffix(name, "_test.go") || path.Ext(name) == ".txtar" || name == ".ci/run" {
			s.tests[name] = tr.read(name)
		}
	}
	return s
}

// tested goes by names, and cannot tell what a test does with a file: it is a test, is in testdata,
// is Go, or is named by a test or by Go code in a folder that holds it.
func (s sources) tested(name string) bool {
	if _, isTest := s.tests[name]; isTest || strings.Contains(name, "testdata/") {
		return true
	}
	if path.Ext(name) == ".go" {
		return !strings.Contains(s.read(name), "//go:build ignore")
	}
	for _, text := range s.tests {
		if strings.Contains(text, name) {
			return true
		}
	}
	return slices.ContainsFunc(s.names, func(user string) bool {
		_, isTest := s.tests[user]
		beside := path.Dir(user) == path.Dir(name) && path.Ext(user) == ".go"
		above := isTest && strings.HasPrefix(name, path.Dir(user)+"/")
		return (beside || above) && strings.Contains(s.read(user), path.Base(name))
	})
}

// quote returns nil if the block is an excerpt of a tested file.
func (s sources) quote(b block) error {
	pieces, failure := piecesOf(b.code), errors.New("it is an excerpt of no file")
	if len(pieces) == 0 {
		return errors.New("it is empty")
	}
	for _, name := range s.names {
		if !mayHold(name, b.language) || !holds(s.read(name), pieces) {
			continue
		}
		if s.tested(name) {
			return nil
		}
		failure = fmt.Errorf("it is an excerpt of %s, which no test names", name)
	}
	return failure
}

// mayHold rules out a command's help text, which nothing runs, and Go that nothing compiles.
func mayHold(name, language string) bool {
	switch isGo := path.Ext(name) == ".go"; language {
	case "go":
		return isGo
	case "sh":
		return !isGo || strings.HasSuffix(name, "_test.go")
	}
	return true
}

func piecesOf(code string) (pieces [][]string) {
	skipped := true
	for _, line := range linesOf(code) {
		if slices.Contains([]string{"// ...", "-- ...", "# ..."}, line) {
			skipped = true
			continue
		}
		if skipped {
			pieces, skipped = append(pieces, nil), false
		}
		pieces[len(pieces)-1] = append(pieces[len(pieces)-1], line)
	}
	return pieces
}

func linesOf(text string) (lines []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// holds reports whether the text has each piece as whole lines, and the pieces in order.
func holds(text string, pieces [][]string) bool {
	if !strings.Contains(text, pieces[0][0]) {
		return false
	}
	join := func(lines []string) string { return "\n" + strings.Join(lines, "\n") + "\n" }
	rest := join(linesOf(text))
	for _, piece := range pieces {
		_, after, found := strings.Cut(rest, join(piece))
		if !found {
			return false
		}
		rest = "\n" + after
	}
	return true
}
