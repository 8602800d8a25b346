package engine

import (
	"regexp"
	"strings"
)

// causeAfter is the cause that j has once the transaction commits.
func causeAfter(j *job) string {
	switch {
	case j.try.status != Retrying && j.try.status != Failed:
		return ""
	case j.try.reason == "":
		return j.cause
	}
	return causeOf(j.try.reason)
}

// varying matches what differs between jobs that fail for one reason: anything with a digit in it,
// but for an error code or a status, and a conflict's key.
var varying = regexp.MustCompile(`SQLSTATE \w+|(?:HTTP|status|answered) \d{3}\b|holds the key .*|[\w-]*\d[\w-]*`)

// causeOf reduces an error to what it shares with others of its kind.
func causeOf(reason string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(reason), "\n")
	cause := varying.ReplaceAllStringFunc(line[:min(len(line), 1000)], func(part string) string {
		switch {
		case strings.HasPrefix(part, "holds the key "):
			return "holds the key with another payload"
		case strings.Contains(part, " "):
			return part
		}
		return "#"
	})
	return strings.ToValidUTF8(cause[:min(len(cause), 200)], "")
}
