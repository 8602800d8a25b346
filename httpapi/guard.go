package httpapi

import (
	"fmt"
	"net/http"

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
