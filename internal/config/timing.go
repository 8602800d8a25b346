package config

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/calendar"
	"github.com/onceward/onceward/internal/jsondoc"
)

// Schedule submits a payload at each tick.
type Schedule struct {
	At       Place
	Schedule onceward.Schedule
	Payload  []byte
}

func readSchedule(v value) Schedule {
	t := v.table()
	cron, zone, every := t.get("cron"), t.get("zone"), t.get("every")
	s := onceward.Schedule{
		Name: t.get("name").filled(), Cron: cron.filled(), Zone: zone.filled(), Every: every.duration(),
		CatchUp: t.get("catch_up").boolean(), Tenant: t.get("tenant").filled(),
	}
	if _, err := calendar.Parse(s.Cron, s.Zone, s.Every); err != nil && !cron.failed() && !zone.failed() && !every.failed() {
		v.fail("%w", err)
	}
	return Schedule{v.Place, s, readPayload(t.get("payload"))}
}

// readPayload takes JSON in a string, or any other TOML value as the JSON that matches it.
func readPayload(v value) (payload []byte) {
	var err error
	switch v.raw.(type) {
	case nil:
		return []byte("{}")
	case string:
		payload = []byte(v.text())
		err = jsondoc.Check(payload)
	default:
		payload, err = json.Marshal(v.tree())
	}
	if err != nil {
		v.fail("must be a table, or a string that holds JSON: %w", err)
	}
	return payload
}

// tree is a value of any shape, with its numbers exact.
func (v value) tree() any {
	switch v.raw.(type) {
	case map[string]any:
		return v.entries(func(_ string, member value) any { return member.tree() })
	case []any:
		return append([]any{}, v.each(value.tree)...)
	case bool, int64, float64:
		return json.RawMessage(cmp.Or(v.scalar(), "null"))
	}
	return v.text()
}

var rateForm = regexp.MustCompile(`^(\d{1,9}) ?/ ?([\d.]*)(\S+)$`)

func readRate(v value) (runs int, per time.Duration) {
	if !v.given() {
		return 0, 0
	}
	const want = `runs and a period, such as "100/s", "20/m" or "5/10s"`
	v.as[string](want)
	if match := rateForm.FindStringSubmatch(v.text()); match != nil {
		runs, _ = strconv.Atoi(match[1])
		per, _ = ParseDuration(cmp.Or(match[2], "1") + match[3])
	}
	if runs == 0 || per == 0 {
		v.fail("must be %s", want)
		return 0, 0
	}
	return runs, per
}
