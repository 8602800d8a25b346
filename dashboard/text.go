package dashboard

import (
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// cut gives at most n characters of a user's text. It spells out those that are invisible or reorder
// their neighbours, with which one key or amount could pass for another.
func cut(n int, text string) string {
	var out strings.Builder
	for _, r := range text {
		if n--; n < 0 {
			return out.String() + "…"
		}
		if isControl(r) || unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Other_Default_Ignorable_Code_Point) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func isControl(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) }

// count writes "1 job" or "40,000 jobs".
func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

// period writes "1h" where a Duration would write "1h0m0s".
func period(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// link is the relative address of a page, with pairs of names and values. A later pair replaces an
// earlier one, and empty values are left out.
func link(page string, pairs ...any) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		name, value := fmt.Sprint(pairs[i]), fmt.Sprint(pairs[i+1])
		if query.Del(name); value != "" {
			query.Set(name, value)
		}
	}
	return strings.TrimSuffix(page+"?"+query.Encode(), "?")
}
