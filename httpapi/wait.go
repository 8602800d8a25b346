package httpapi

import (
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward"
)

// writeWait is how long a client has to read an answer that was held.
const writeWait = 30 * time.Second

var waitPreference = regexp.MustCompile(`(?i)(?:^|,)\s*wait\s*=\s*"?(\d+)"?\s*(?:[,;]|$)`)

// preferredWait is zero for a preference that it cannot read, which RFC 7240 says to ignore.
func preferredWait(header http.Header) time.Duration {
	match := waitPreference.FindStringSubmatch(strings.Join(header.Values("Prefer"), ","))
	if match == nil {
		return 0
	}
	seconds, _ := strconv.ParseInt(match[1], 10, 32) // too many digits give the largest value
	return time.Duration(seconds) * time.Second
}

// hold waits for the job to end, for as long as the request prefers. It cannot fail: the job is
// stored, so the last state that was seen is a true answer.
func (a *API) hold(c *call, record *onceward.Record) *onceward.Record {
	wait := min(preferredWait(c.r.Header), a.cfg.MaxWait)
	if wait == 0 || record.Status.Ended() {
		return record
	}
	// A request with no body can hold a large job. With no room for that, the preference is not met.
	if c.share.raise(len(record.Payload)+len(record.Original)) != nil {
		return record
	}
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(wait + writeWait)) // not every writer has one
	ctx, cancel := context.WithTimeout(c.r.Context(), wait)
	defer cancel()
	defer context.AfterFunc(a.serving, cancel)()
	if later, _ := a.app.Wait(ctx, record.ID); later != nil {
		return later
	}
	return record
}
