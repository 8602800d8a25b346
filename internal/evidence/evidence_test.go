package evidence_test

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/onceward/onceward/internal/evidence"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestVerdicts(t *testing.T) {
	stopped := errors.New("stopped")
	for _, c := range []struct {
		mustFail   string
		rows       []int
		unfinished error
		want       evidence.Verdict
	}{
		{"", []int{1, 1}, nil, evidence.Held},
		{"", []int{1, 2}, nil, evidence.Broken},
		{"", []int{2}, stopped, evidence.Broken},
		{"", []int{1}, stopped, evidence.Undecided},
		{"", nil, nil, evidence.Reported},
		{"rows", []int{2}, nil, evidence.Caught},
		{"rows", []int{1}, nil, evidence.Broken},
		{"keys", []int{2}, nil, evidence.Broken},
		{"rows", []int{2}, stopped, evidence.Undecided},
	} {
		r := evidence.Begin(evidence.Subject{MustFail: c.mustFail})
		for _, rows := range c.rows {
			r.Equal("rows", 1, rows)
		}
		if got := r.End(c.unfinished).Verdict; got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestNothingJudgedIsNoPass(t *testing.T) {
	for _, tally := range []evidence.Tally{{}, {evidence.NotRun: 3}, {evidence.Reported: 1}, {evidence.Held: 9, evidence.Undecided: 1}} {
		if tally.Passed() {
			t.Errorf("%v passed", tally)
		}
	}
}

// seal puts text in every place that takes any, and returns the directory and the terminal's output.
func seal(t *testing.T, text string) (path, terminal string) {
	path = t.TempDir()
	dir, err := evidence.Create(path)
	check(t, err)
	r := evidence.Begin(evidence.Subject{Scenario: "T01", Variant: "../a"})
	r.Event(evidence.Event{Actor: "a", Kind: evidence.Kill, Detail: text, Redelivered: new(false)})
	r.Process(evidence.Process{Name: "a", Output: text})
	r.Note(text)
	r.Equal("rows", "one", text)
	records := []evidence.Record{r.End(nil), evidence.Skipped(evidence.Subject{Scenario: "T02"}, text)}
	for _, record := range records {
		check(t, dir.Add(record))
	}
	summary := evidence.Summary{Command: text, Settings: map[string]string{"database": text}}
	check(t, dir.Seal(summary, records))
	var out strings.Builder
	evidence.PrintTable(&out, summary, records)
	return path, out.String()
}

func TestTextStaysTextAndPasswordsStayOut(t *testing.T) {
	path, terminal := seal(t, "<script>\x1b[2J\xff postgres://u:hunter2@h/db?password=hunter2")
	files, _ := filepath.Glob(filepath.Join(path, "*"))
	if len(files) != 4 {
		t.Fatalf("files: %v", files)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		check(t, err)
		if strings.Contains(string(data), "hunter2") {
			t.Errorf("%s has the password", file)
		}
		if page := string(data); filepath.Base(file) == evidence.ReportFile &&
			(strings.Contains(page, "<script") || !strings.Contains(page, "&lt;script") || !strings.Contains(page, "redelivered=false")) {
			t.Errorf("the page:\n%s", page)
		}
	}
	if strings.Contains(terminal, "hunter2") || strings.Contains(terminal, "\x1b") || !strings.Contains(terminal, "NOT RUN: T02") {
		t.Errorf("the terminal: %q", terminal)
	}
}

func TestRedactRemovesAnyPassword(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		u := url.URL{Scheme: "amqp", User: url.UserPassword("user", rapid.String().Draw(t, "password")), Host: "host:5672"}
		if got := evidence.Redact("dial " + u.String() + " failed"); got != "dial amqp://user:xxxxx@host:5672 failed" {
			t.Fatal(got)
		}
	})
}

func TestVerifyNamesEachChange(t *testing.T) {
	edit := func(old, replacement string) func(string) error {
		return func(file string) error {
			data, err := os.ReadFile(file)
			return errors.Join(err, os.WriteFile(file, []byte(strings.Replace(string(data), old, replacement, 1)), 0o600))
		}
	}
	for _, c := range []struct {
		file   string
		change func(string) error
		want   string
	}{
		{"T01-a.json", edit("broken", "held"), "was changed"},
		{"report.html", edit("did not pass", "passed"), "was changed"},
		{"manifest.json", edit(`"passed": false`, `"passed": true`), "was changed"},
		{"manifest.json", edit("{", "{ "), "was changed"},
		{"T02.json", os.Remove, "was removed"},
		{"manifest.json", os.Remove, "no sealed evidence"},
		{".extra", func(file string) error { return os.Mkdir(file, 0o700) }, "was added"},
	} {
		path, _ := seal(t, "text")
		_, err := evidence.Verify(path)
		check(t, err)
		check(t, c.change(filepath.Join(path, c.file)))
		if _, err := evidence.Verify(path); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), c.file) {
			t.Errorf("%s %s: %v", c.file, c.want, err)
		}
	}
}

func TestCreateRefusesADirectoryInUse(t *testing.T) {
	path, _ := seal(t, "text")
	if _, err := evidence.Create(path); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("error: %v", err)
	}
}
