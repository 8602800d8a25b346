package cli

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// Clean spells out whatever in text could drive a terminal, break a line or hide from the reader.
func Clean(text string) string {
	return respell(text, func(char string) string {
		quoted := strconv.QuoteToASCII(char)
		return quoted[1 : len(quoted)-1]
	})
}

// CleanLines is Clean for text whose line breaks are its own.
func CleanLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Clean(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n")
}

// respell replaces each character that is not graphic, and each byte that is not UTF-8.
func respell(text string, spell func(char string) string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(spell(text[:size]))
		}
		text = text[size:]
	}
	return out.String()
}

var bareWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// Quote writes text as one word for a shell, with nothing in it that Clean would change.
func Quote(text string) string {
	switch {
	case bareWord.MatchString(text):
		return text
	case Clean(text) == text:
		return "'" + strings.ReplaceAll(text, `'`, `'\''`) + "'"
	}
	return "$'" + respell(strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text), func(char string) (octal string) {
		for _, b := range []byte(char) {
			octal += fmt.Sprintf(`\%03o`, b)
		}
		return octal
	}) + "'"
}

// Count writes "1 job" or "40,000 jobs".
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// stamp writes a time as --since and --until read it.
func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// age writes how long ago a time was.
func age(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return period(max(time.Since(t), 0).Round(time.Second))
}

func period(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
