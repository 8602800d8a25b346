package access

import (
	"fmt"

	"github.com/onceward/onceward"
)

// Caller is someone whom a Guard has admitted. The zero value may do nothing.
type Caller struct {
	tenant string
	role   Role
}

// Scope is the tenant whose jobs the caller may see, or onceward.AllTenants.
func (c Caller) Scope() string { return c.tenant }

// MayOperate reports whether the caller may list, retry and cancel the jobs that it may see.
func (c Caller) MayOperate() bool { return c.role == Operate }

// MaySee reports whether a tenant's jobs exist for the caller. Answer for any other job as for a
// missing one: an id follows from a key, so a refusal would show that the key is in use.
func (c Caller) MaySee(tenant string) bool {
	return c.role != "" && (c.tenant == onceward.AllTenants || c.tenant == tenant)
}

// MayOperateShared reports whether the caller may see and change what all tenants share: pauses, the
// outbox, workers and metrics.
func (c Caller) MayOperateShared() bool { return c.MayOperate() && c.MaySee("") }

// Tenant gives the tenant that a request means by the one it names, or ErrForbidden. A request that
// names none means the caller's own, which for a caller of all tenants is the default tenant.
func (c Caller) Tenant(named string) (string, error) {
	if named == "" && c.tenant != onceward.AllTenants {
		named = c.tenant
	}
	if !c.MaySee(named) {
		return "", fmt.Errorf("%w: the token is not for the tenant %.100q", ErrForbidden, named)
	}
	return named, nil
}
