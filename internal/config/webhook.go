package config

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Webhook is an HTTP receiver of payloads.
type Webhook struct {
	URL         *url.URL
	Secret      Located[string]
	Headers     map[string]string
	MaxResponse int
}

const (
	defaultResponse = 64 << 10
	// A response of control characters grows sixfold as JSON, and a result may have 1 MiB.
	largestResponse = 128 << 10
)

func readWebhook(v value) *Webhook {
	if !v.given() {
		return nil
	}
	t := v.table()
	address, secret := t.get("url").required(), t.get("secret")
	// The parser's error is left out, since it quotes the URL.
	target, err := url.Parse(address.text())
	if err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https" {
		address.fail("must be an http:// or https:// URL")
	}
	return &Webhook{
		URL:         target,
		Secret:      Located[string]{secret.Place, secret.filled()},
		Headers:     t.get("headers").entries(readHTTPHeader),
		MaxResponse: cmp.Or(t.get("max_response").size(largestResponse), defaultResponse),
	}
}

var (
	headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	ownHeaders = []string{"Idempotency-Key", "Webhook-Id", "Webhook-Timestamp", "Webhook-Signature", "Host", "Content-Length", "Transfer-Encoding"}
)

func readHTTPHeader(name string, v value) string {
	text := v.scalar()
	switch {
	case !headerName.MatchString(name):
		v.fail("cannot be the name of an HTTP header")
	case slices.Contains(ownHeaders, http.CanonicalHeaderKey(name)):
		v.fail("Onceward sets this header itself")
	case strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }):
		v.fail("must not hold a line break or another control character")
	}
	return text
}
