package httpapi_test

import (
	"strings"
	"testing"

	"github.com/onceward/onceward/access"
	"github.com/onceward/onceward/internal/service/servetest"
)

const tokens = `tokens = [
  { secret = "a-secret-for-the-root", role = "operate", tenant = "*" },
  { secret = "a-secret-for-the-acme-clerk", role = "submit", tenant = "acme" },
  { secret = "a-secret-for-the-acme-boss", role = "operate", tenant = "acme" },
  { secret = "a-secret-for-the-rival", role = "operate", tenant = "rival" },
  { secret = "a-secret-for-the-clerk", role = "submit" },
]
`

func as(c servetest.Client, who string) servetest.Client {
	c.Token = "a-secret-for-the-" + who
	return c
}

func guard(t *testing.T, tokens []access.Token, hosts ...string) access.Guard {
	g, err := access.New(tokens, hosts)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestATokenReachesOnlyItsTenantAndRole(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		c := serveDocumented(t, db, tokens+`handlers.a.sql.run = "SELECT 1"`)
		root, clerk, boss, rival := as(c, "root"), as(c, "acme-clerk"), as(c, "acme-boss"), as(c, "rival")
		const later = `{"type": "a", "payload": "private", "order_key": "o", "run_at": "2090-01-01T00:00:00Z"`
		made := clerk.Do("POST", jobs, later+"}", "Idempotency-Key: k")
		expect(t, made, 202, `"tenant":"acme"`)
		job, missing := jobs+"/"+made.ID, "00000000-0000-8000-8000-000000000000"

		for _, route := range []struct{ method, suffix, body string }{
			{"GET", "", ""}, {"POST", "/cancel", ""}, {"POST", "/retry", ""}, {"POST", "/retry", `{"payload": 1}`},
		} {
			got := rival.Do(route.method, job+route.suffix, route.body, "Prefer: wait=60")
			none := rival.Do(route.method, jobs+"/"+missing+route.suffix, route.body)
			expect(t, got, 404, strings.Replace(none.Body, missing, made.ID, 1))
		}
		expect(t, as(c, "clerk").Get(job), 404)
		expect(t, rival.Get(jobs), 200, `"jobs":[]`)
		expect(t, rival.Get("/api/v1/types"), 200, `"types":[]`)
		expect(t, rival.Get("/api/v1/holder?order_key=o"), 404)
		for _, path := range []string{jobs + "?tenant=acme", jobs + "?tenant=*", "/api/v1/types?tenant=*", "/api/v1/holder?order_key=o&tenant=acme"} {
			expect(t, rival.Get(path), 403)
		}
		expect(t, rival.Do("POST", jobs, later+`, "tenant": "acme"}`, "Idempotency-Key: k"), 403)
		expect(t, rival.Submit("a", "k", "2"), 202, `"tenant":"rival"`)

		for _, path := range []string{job + "/cancel", job + "/retry"} {
			expect(t, clerk.Do("POST", path, ""), 403)
		}
		for _, path := range []string{jobs, "/api/v1/types", "/api/v1/holder?order_key=o"} {
			expect(t, clerk.Get(path), 403)
		}
		for _, who := range []servetest.Client{clerk, boss, as(c, "clerk")} {
			expect(t, who.Do("POST", "/api/v1/types/a/pause", ""), 403)
			expect(t, who.Get("/metrics"), 403)
		}
		expect(t, clerk.Get(job), 200, `"status":"pending"`, "private")

		expect(t, root.Do("POST", jobs, later+`, "tenant": "acme"}`, "Idempotency-Key: k"), 200, made.ID)
		expect(t, root.Get(jobs+"?tenant=*"), 200, `"tenant":"acme"`, `"tenant":"rival"`)
		expect(t, boss.Do("POST", job+"/cancel", ""), 200, `"status":"cancelled"`)
	})
}
