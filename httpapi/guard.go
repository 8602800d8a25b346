package httpapi

import (
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
)

// checkOrigin refuses a browser that acts for a foreign page. It covers reads too, which
// http.CrossOriginProtection lets through.
func checkOrigin(r *http.Request, hosts []string) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	is := func(name string) bool { return strings.EqualFold(name, host) }
	if !is("localhost") && !net.ParseIP(host).IsLoopback() && !slices.ContainsFunc(hosts, is) {
		return refuse(http.StatusForbidden, "the host %.100q is not one of this server's names", host)
	}
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	ownSite := site == "" || site == "none" || site == "same-origin"
	ownOrigin := origin == "" || strings.EqualFold(origin, "http://"+r.Host) || strings.EqualFold(origin, "https://"+r.Host)
	if !ownSite || !ownOrigin {
		return refuse(http.StatusForbidden, "requests from other web pages are refused")
	}
	return nil
}

// methods are the handlers of one path.
type methods map[string]func(*call) error

func (m methods) serve(c *call) error {
	method := c.r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	if handle := m[method]; handle != nil {
		return handle(c)
	}
	allowed := strings.Join(slices.Sorted(maps.Keys(m)), ", ")
	c.w.Header().Set("Allow", allowed)
	return refuse(http.StatusMethodNotAllowed, "this path takes only %s", allowed)
}

var errOverloaded = refuse(http.StatusServiceUnavailable, "the server has too much in flight; send the same request again")

// share is the bytes that one request holds, out of a limit on all.
type share struct {
	total       *atomic.Int64
	limit, held int64
}

// take never refuses a request that is alone, or one above the limit could never be served.
func (s *share) take(n int) error {
	s.held += int64(n)
	if total := s.total.Add(int64(n)); total > s.limit && total > s.held {
		s.release()
		return errOverloaded
	}
	return nil
}

func (s *share) release() {
	s.total.Add(-s.held)
	s.held = 0
}

// metered counts a body as it arrives, so that a client holds no more than it has sent.
type metered struct {
	body  io.Reader
	share *share
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.body.Read(p)
	if full := m.share.take(n); full != nil {
		return n, full
	}
	return n, err
}
