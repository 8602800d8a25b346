package cli

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
	"pgregory.net/rapid"
)

var awkward = []string{"\x1b[2J", "\u009b", "\n", "\r", "\t", "\x7f", "\u202e", "\u2028", "\U000e0041", "'", `\`, `"`, "$(a)", "!", "#", " ", "é", "日本", "7"}

func anyText(extra ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(append(extra, awkward...)), 0, 8), func(parts []string) string { return strings.Join(parts, "") })
}

func harmless(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return unicode.In(r, unicode.C, unicode.Zl, unicode.Zp) })
}

func TestATableKeepsItsShapeWhateverItHolds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cells := rapid.SliceOf(anyText("\xff", strings.Repeat("長", 80))).Draw(t, "cells")
		table := newTable("KEY", "UNUSED?", "|")
		for _, cell := range cells {
			table.add(cell, "", "|")
		}
		var out strings.Builder
		terminal := NewTerminal(nil, &out, nil, false)
		table.print(terminal)
		_ = terminal.Out.Flush()
		lines := strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
		for _, line := range lines {
			if width := uniseg.StringWidth(line); len(lines) != 1+len(cells) || !harmless(line) || width != uniseg.StringWidth(lines[0]) || width > maxCell+4 {
				t.Fatalf("%q", lines)
			}
		}
	})
}

func TestJSONIsHarmlessAndExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, read := anyText().Draw(t, "text"), ""
		written, err := encode(text)
		if err != nil || json.Unmarshal([]byte(written), &read) != nil || read != text || !harmless(written) {
			t.Fatalf("%q, %v", written, err)
		}
	})
}

func TestAShellReadsQuotedTextBack(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	script, want := `printf '%s|'`, ""
	for seed := range 200 {
		text := anyText("\xff").Example(seed)
		script, want = script+" "+Quote(text), want+text+"|"
	}
	if got, err := exec.CommandContext(t.Context(), "bash", "-c", script).Output(); string(got) != want || !harmless(script) {
		t.Errorf("%q gave %q, %v", script, got, err)
	}
}

func TestAMomentIsATimeOrAnAge(t *testing.T) {
	var at time.Time
	for text, age := range map[string]time.Duration{"90m": 90 * time.Minute, "7d": 7 * 24 * time.Hour} {
		before, err := time.Now(), Moment{Time: &at}.Set(text)
		if err != nil || at.Before(before.Add(-age)) || at.After(time.Now().Add(-age)) {
			t.Errorf("%s is %v, %v", text, at, err)
		}
	}
	if err := (Moment{Time: &at}).Set("2027-01-02T03:00:00+01:00"); err != nil || stamp(at) != "2027-01-02T02:00:00Z" {
		t.Error(at, err)
	}
	for _, text := range []string{"", "5", "-1h", "2027-01-02", "2027-01-02T03:00:00"} {
		if (Moment{Time: &at}).Set(text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
