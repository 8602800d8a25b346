package httpapi

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/onceward/onceward/access"
)

var (
	errNotOperator = fmt.Errorf("%w: this needs a token with the operate role", access.ErrForbidden)
	errNotShared   = fmt.Errorf("%w: all tenants share this, so it needs an operate token of the default tenant or of all tenants", access.ErrForbidden)
)

func forOperators(handle func(*call) error) func(*call) error {
	return func(c *call) error {
		if !c.caller.MayOperate() {
			return errNotOperator
		}
		return handle(c)
	}
}

// Shared serves next only to those who may see what all tenants share, such as metrics.
func Shared(guard access.Guard, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch caller, err := guard.Admit(r); {
		case err != nil:
			Error(w, err)
		case !caller.MayOperateShared():
			Error(w, errNotShared)
		default:
			next.ServeHTTP(w, r)
		}
	})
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
