package access_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/access"
)

const secret = "0123456789abcdef-secret"

func request(method, host string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, "/", nil)
	r.Host = host
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		r.Header.Set(name, value)
	}
	return r
}

func guard(t *testing.T, hosts []string, tokens ...access.Token) access.Guard {
	t.Helper()
	g, err := access.New(tokens, hosts)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestAdmit(t *testing.T) {
	token, hosts := access.Token{Secret: secret, Role: access.Operate}, []string{"jobs.example"}
	open, named, locked, both := access.Guard{}, guard(t, hosts), guard(t, nil, token), guard(t, hosts, token)
	const bearer, cross, navigate = "Authorization: Bearer " + secret, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate"
	basic := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+secret))
	forbidden, unauthorized := access.ErrForbidden, access.ErrUnauthorized
	for name, c := range map[string]struct {
		guard     access.Guard
		r         *http.Request
		api, page error
	}{
		"loopback":          {open, request("POST", "127.0.0.1:8080"), nil, nil},
		"IPv6 loopback":     {open, request("GET", "[::1]:8080"), nil, nil},
		"own page":          {open, request("POST", "LocalHost:80", "Origin: http://localhost:80", "Sec-Fetch-Site: same-origin"), nil, nil},
		"rebound name":      {open, request("GET", "localhost.example"), forbidden, forbidden},
		"rebound link":      {open, request("GET", "other.example", navigate, "Sec-Fetch-Dest: document"), forbidden, forbidden},
		"other port":        {open, request("POST", "localhost:80", "Origin: http://localhost:81"), forbidden, forbidden},
		"null origin":       {open, request("POST", "localhost", "Origin: null"), forbidden, forbidden},
		"sibling site":      {open, request("GET", "localhost", "Sec-Fetch-Site: same-site"), forbidden, forbidden},
		"link":              {open, request("GET", "localhost", cross, navigate, "Sec-Fetch-Dest: document"), forbidden, nil},
		"frame":             {open, request("GET", "localhost", cross, navigate, "Sec-Fetch-Dest: iframe"), forbidden, forbidden},
		"foreign form":      {open, request("POST", "localhost", cross, navigate, "Sec-Fetch-Dest: document"), forbidden, forbidden},
		"named host":        {named, request("GET", "Jobs.example:443"), nil, nil},
		"proxy":             {named, request("POST", "localhost", "Origin: https://jobs.example", "Sec-Fetch-Site: same-origin"), nil, nil},
		"name, other port":  {named, request("POST", "jobs.example", "Origin: http://jobs.example:81"), forbidden, forbidden},
		"bearer":            {locked, request("POST", "any.example", bearer), nil, nil},
		"basic":             {locked, request("GET", "any.example", basic), nil, nil},
		"no token":          {locked, request("GET", "localhost"), unauthorized, unauthorized},
		"longer token":      {locked, request("GET", "localhost", bearer+"x"), unauthorized, unauthorized},
		"link, no token":    {locked, request("GET", "localhost", cross, navigate, "Sec-Fetch-Dest: document"), forbidden, unauthorized},
		"signed in, forged": {locked, request("POST", "any.example", basic, "Origin: https://other.example"), forbidden, forbidden},
		"token, wrong host": {both, request("GET", "any.example", bearer), forbidden, forbidden},
	} {
		if caller, err := c.guard.Admit(c.r); !errors.Is(err, c.api) || caller.MayOperateShared() != (err == nil) {
			t.Errorf("%s: Admit gave %v, %v; want %v", name, caller, err, c.api)
		}
		if _, err := c.guard.AdmitPage(c.r); !errors.Is(err, c.page) {
			t.Errorf("%s: AdmitPage gave %v; want %v", name, err, c.page)
		}
	}
}

func TestCaller(t *testing.T) {
	const all, no = onceward.AllTenants, "refused"
	for _, c := range []struct {
		tenant string
		role   access.Role
		shared bool
		// means is what "", "acme" and AllTenants mean.
		means [3]string
	}{
		{"", access.Operate, true, [3]string{"", no, no}},
		{"", access.Submit, false, [3]string{"", no, no}},
		{"acme", access.Operate, false, [3]string{"acme", "acme", no}},
		{"globex", access.Submit, false, [3]string{"globex", no, no}},
		{all, access.Operate, true, [3]string{"", "acme", all}},
		{all, access.Submit, false, [3]string{"", "acme", all}},
	} {
		g := guard(t, nil, access.Token{Secret: secret, Tenant: c.tenant, Role: c.role}, access.Token{Secret: secret + "2", Tenant: "last", Role: access.Operate})
		caller, err := g.Admit(request("GET", "localhost", "Authorization: bearer "+secret))
		if err != nil || caller.Scope() != c.tenant || caller.MayOperate() != (c.role == access.Operate) || caller.MayOperateShared() != c.shared {
			t.Errorf("%v: got %v, %v", c, caller, err)
		}
		for i, named := range []string{"", "acme", all} {
			got, err := caller.Tenant(named)
			if errors.Is(err, access.ErrForbidden) {
				got = no
			}
			if got != c.means[i] || caller.MaySee(named) != (got == named) {
				t.Errorf("%v: %q means %q, and MaySee is %v", c, named, got, caller.MaySee(named))
			}
		}
	}
	if (access.Caller{}).MaySee("") {
		t.Error("the zero Caller sees the default tenant")
	}
}

func TestNewRefuses(t *testing.T) {
	good := access.Token{Secret: secret, Role: access.Submit}
	for want, bad := range map[string]access.Token{
		"shorter":         {Secret: access.Secret(secret[:15]), Role: access.Submit},
		"line break":      {Secret: secret + "\n", Role: access.Submit},
		"role":            {Secret: secret + "2"},
		"tenant":          {Secret: secret + "2", Role: access.Submit, Tenant: "a\x00"},
		"that of token 1": {Secret: secret, Role: access.Operate},
	} {
		_, err := access.New([]access.Token{good, bad}, nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret[:8]) {
			t.Errorf("%s: got %v", want, err)
		}
	}
	for _, host := range []string{"", "https://jobs.example", "jobs.example:443", "*.example"} {
		if _, err := access.New(nil, []string{host}); err == nil {
			t.Errorf("the host %q was taken", host)
		}
	}
}

func TestSecretIsNeverPrinted(t *testing.T) {
	token := access.Token{Secret: secret, Tenant: "acme", Role: access.Submit}
	var out bytes.Buffer
	for _, value := range []any{token.Secret, token, &token, []access.Token{token}, guard(t, nil, token)} {
		fmt.Fprintf(&out, "%[1]v %+[1]v %#[1]v %[1]s %[1]q %[1]d\n", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
	}
	if strings.Contains(out.String(), secret) || !strings.Contains(out.String(), "acme") {
		t.Error(out.String())
	}
}
