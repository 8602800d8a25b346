package httpapi_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"testing"

	"github.com/onceward/onceward/internal/service/servetest"
)

func TestPauseOrderFindAndCorrect(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		c := serveDocumented(t, db, `
setup = "CREATE TABLE notes (n bigint)"
[handlers.a]
schema = "a.json"
sql.run = "INSERT INTO notes VALUES (@n)"`, "a.json", `{"type": "object"}`)
		expect(t, c.Do("POST", "/api/v1/types/b/pause", ""), 404, "no job type")
		expect(t, c.Do("POST", "/api/v1/types/a/pause", ""), 200, `"paused":true`)
		submit := func(key, payload string) servetest.Answer {
			return c.Do("POST", jobs, fmt.Sprintf(`{"type": "a", "payload": %s, "order_key": 7, "priority": 2.0}`, payload), "Idempotency-Key: "+key)
		}
		first := submit("1", `{"m": 1}`)
		expect(t, first, 202, `"order_key":"7","priority":2,"running":false,"waiting_for":null`)
		expect(t, submit("2", `{"n": 2}`), 202, `"waiting_for":"`+first.ID)
		expect(t, c.Get("/api/v1/holder?order_key=7"), 200, `"id":"`+first.ID)
		expect(t, c.Get("/api/v1/holder"), 400, "order_key is missing")
		expect(t, c.Get("/api/v1/types"), 200, `"pending":2`, `"paused":true`)

		expect(t, c.Do("POST", "/api/v1/types/a/resume", ""), 200, `"paused":false`)
		c.Await("status=completed&key=2", nil)
		var stats struct{ Errors []struct{ Cause string } }
		if err := json.Unmarshal([]byte(c.Get("/api/v1/types").Body), &stats); err != nil || len(stats.Errors) != 1 {
			t.Fatalf("%+v, %v", stats, err)
		}
		for query, want := range map[string]int{
			"error=missing": 1, "error=other": 0, "cause=missing": 0, "cause=" + url.QueryEscape(stats.Errors[0].Cause): 1,
			"since=2001-01-01T00:00:00Z": 2, "since=2090-01-01T00:00:00Z": 0, "until=2001-01-01T00:00:00Z": 0,
		} {
			if a := c.Get(jobs + "?" + query); a.Code != 200 || len(a.Jobs) != want {
				t.Errorf("%s: %s", query, a.Body)
			}
		}

		retry := jobs + "/" + first.ID + "/retry"
		expect(t, c.Do("POST", retry, `{"n": 1}`), 400, "unknown fields")
		expect(t, c.Do("POST", retry, `{"payload": 1}`), 422, "schema")
		expect(t, c.Do("POST", retry, `{"payload": {"n": 1}}`, "Prefer: wait=60"), 200, `"completed"`, `"payload":{"n":1},"original_payload":{"m":1}`)
		expect(t, submit("1", `{"m": 1}`), 200)
		db.Expect(t, "SELECT n FROM notes ORDER BY n", "1 2")
	})
}
