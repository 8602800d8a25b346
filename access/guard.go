// Package access decides who may do what, for both the API and the dashboard.
//
// A program sends a token's secret as "Authorization: Bearer SECRET". A browser sends it as the
// password of HTTP Basic authentication, under any user name, so there is no session and no cookie.
// Either way it travels as it is: use TLS beyond loopback.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/onceward/onceward"
)

// Errors to test for with errors.Is. Their text is safe to show to the client.
var (
	// ErrUnauthorized is a missing or unknown token. Answer 401, with WWW-Authenticate.
	ErrUnauthorized = errors.New("a valid token is needed")
	// ErrForbidden is a request that is not allowed. Answer 403.
	ErrForbidden = errors.New("forbidden")
)

// Guard admits requests. The zero value has no tokens: it admits a request for a loopback host name
// that no foreign web page made, as an operator of all tenants. That stops browsers and nothing else,
// since a program can send any Host, so serve a Guard that is Open only on loopback or behind
// authentication of your own.
type Guard struct {
	grants []grant
	hosts  []string
}

// grant keeps a digest, so that comparing takes the same time for a secret of any length.
type grant struct {
	digest [sha256.Size]byte
	caller Caller
}

// New returns a Guard. With tokens, every request needs one. hosts are the names, with no port, by
// which the server is reached beside loopback. Any other name is refused, unless there are tokens and
// no hosts: a foreign page can point a name of its own at the server, but that gains it no token.
func New(tokens []Token, hosts []string) (Guard, error) {
	g := Guard{hosts: slices.Clone(hosts)}
	for i, t := range tokens {
		if err := t.check(); err != nil {
			return Guard{}, fmt.Errorf("token %d: %w", i+1, err)
		}
		digest := sha256.Sum256([]byte(t.Secret))
		if j := slices.IndexFunc(g.grants, func(o grant) bool { return o.digest == digest }); j >= 0 {
			return Guard{}, fmt.Errorf("token %d: its secret is also that of token %d", i+1, j+1)
		}
		g.grants = append(g.grants, grant{digest, Caller{t.Tenant, t.Role}})
	}
	for i, host := range hosts {
		if host == "" || strings.ContainsAny(host, ":/@*[] ") && net.ParseIP(host) == nil {
			return Guard{}, fmt.Errorf("host %d must be a bare name or address, with no scheme, port or wildcard", i+1)
		}
	}
	return g, nil
}

// Open reports whether the Guard has no tokens.
func (g Guard) Open() bool { return len(g.grants) == 0 }

// Admit gives the caller of a request, or ErrUnauthorized or ErrForbidden. A browser attaches its
// token to whatever any page asks of it, so a foreign page is refused with a token too. That covers
// reads, which http.CrossOriginProtection lets through.
func (g Guard) Admit(r *http.Request) (Caller, error) {
	if g.foreign(r) {
		return Caller{}, fmt.Errorf("%w: requests from other web pages are refused", ErrForbidden)
	}
	return g.identify(r)
}

// AdmitPage is Admit for pages that change nothing on GET. It also admits a link that someone follows
// from another site, such as an alert's, since that site cannot read the page.
func (g Guard) AdmitPage(r *http.Request) (Caller, error) {
	if r.Method == http.MethodGet && r.Header.Get("Origin") == "" &&
		r.Header.Get("Sec-Fetch-Mode") == "navigate" && r.Header.Get("Sec-Fetch-Dest") == "document" {
		return g.identify(r)
	}
	return g.Admit(r)
}

func (g Guard) foreign(r *http.Request) bool {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	if site != "" && site != "none" && site != "same-origin" {
		return true
	}
	if origin == "" {
		return false
	}
	_, from, _ := strings.Cut(origin, "://")
	// A proxy may have replaced Host. Then the browser's word is taken, for a name that is ours.
	proxied := site == "same-origin" && g.named(hostname(from))
	return !strings.EqualFold(from, r.Host) && !proxied
}

func (g Guard) identify(r *http.Request) (Caller, error) {
	host := hostname(r.Host)
	anyHost := !g.Open() && len(g.hosts) == 0
	if !anyHost && !g.named(host) && !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
		return Caller{}, fmt.Errorf("%w: the host %.100q is not one of this server's names", ErrForbidden, host)
	}
	if g.Open() {
		return Caller{onceward.AllTenants, Operate}, nil
	}
	digest, found := sha256.Sum256([]byte(secretOf(r))), -1
	for i := range g.grants {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(g.grants[i].digest[:], digest[:]), i, found)
	}
	if found < 0 {
		return Caller{}, ErrUnauthorized
	}
	return g.grants[found].caller, nil
}

func (g Guard) named(host string) bool {
	return slices.ContainsFunc(g.hosts, func(name string) bool { return strings.EqualFold(name, host) })
}

func hostname(hostPort string) string { return (&url.URL{Host: hostPort}).Hostname() }

func secretOf(r *http.Request) string {
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(secret)
	}
	_, password, _ := r.BasicAuth()
	return strings.TrimSpace(password)
}
