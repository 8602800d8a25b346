package access

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"unicode"
	"unicode/utf8"
)

const minSecret = 16

// Role is what a token may do within its tenant.
type Role string

const (
	// Submit may submit jobs and read a job whose id it has.
	Submit Role = "submit"
	// Operate may also list, retry and cancel jobs, and use the dashboard.
	Operate Role = "operate"
)

// Token gives whoever knows its secret a role in a tenant.
type Token struct {
	// Secret has at least 16 characters of printable ASCII. Guesses are not throttled, so make it at
	// random, as "openssl rand -hex 32" does.
	Secret Secret
	// Tenant is "" for the default tenant, a name, or onceward.AllTenants.
	Tenant string
	Role   Role
}

func (t Token) check() error {
	switch {
	case len(t.Secret) < minSecret:
		return fmt.Errorf("its secret is shorter than %d characters", minSecret)
	case strings.ContainsFunc(string(t.Secret), func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("its secret has a space, a line break or another character that is not printable ASCII")
	case t.Role != Submit && t.Role != Operate:
		return fmt.Errorf("its role must be %q or %q", Submit, Operate)
	case len(t.Tenant) > 255 || !utf8.ValidString(t.Tenant) || strings.ContainsFunc(t.Tenant, unicode.IsControl):
		return errors.New("its tenant must be text of at most 255 bytes, with no control characters")
	}
	return nil
}

// Secret is text that hides itself when it is printed, logged or encoded.
type Secret string

// String implements fmt.Stringer.
func (Secret) String() string { return "[secret]" }

// Format covers the verbs that pass String by, such as %#v.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// LogValue implements slog.LogValuer.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

// MarshalText covers a Token that is logged as JSON.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
