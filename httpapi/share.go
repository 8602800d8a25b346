package httpapi

import (
	"io"
	"net/http"
	"sync/atomic"
)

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

// raise makes the share at least n.
func (s *share) raise(n int) error { return s.take(max(0, n-int(s.held))) }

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
