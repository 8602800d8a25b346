package calendar_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/onceward/onceward/internal/calendar"
)

func TestTicks(t *testing.T) {
	for _, c := range []struct{ name, cron, zone, after, want string }{
		{"a skipped time ticks as the clocks change", "30 2 * * *", "America/New_York", "2027-03-13T12:00:00-05:00",
			"2027-03-14T03:00:00-04:00 2027-03-15T02:30:00-04:00"},
		{"several skipped times tick once", "0,30 2,3 * * *", "America/New_York", "2027-03-14T00:00:00-05:00",
			"2027-03-14T03:00:00-04:00 2027-03-14T03:30:00-04:00"},
		{"a repeated time ticks once", "30 1 * * *", "America/New_York", "2027-11-07T00:00:00-04:00",
			"2027-11-07T01:30:00-04:00 2027-11-08T01:30:00-05:00"},
		{"a start within the repeat", "30 1 * * *", "America/New_York", "2027-11-07T01:10:00-05:00", "2027-11-08T01:30:00-05:00"},
		{"hourly in spring", "30 * * * *", "Europe/Paris", "2027-03-28T01:00:00+01:00",
			"2027-03-28T01:30:00+01:00 2027-03-28T03:30:00+02:00"},
		{"hourly in autumn", "@hourly", "Europe/Paris", "2027-10-31T01:30:00+02:00",
			"2027-10-31T02:00:00+02:00 2027-10-31T02:00:00+01:00 2027-10-31T03:00:00+01:00"},
		{"half an hour skipped", "15 2 * * *", "Australia/Lord_Howe", "2027-10-03T00:00:00+10:30",
			"2027-10-03T02:30:00+11:00 2027-10-04T02:15:00+11:00"},
		{"half an hour repeated", "45 1 * * *", "Australia/Lord_Howe", "2027-04-04T00:00:00+11:00",
			"2027-04-04T01:45:00+11:00 2027-04-05T01:45:00+10:30"},
		{"midnight skipped", "@daily", "America/Sao_Paulo", "2018-11-03T12:00:00-03:00",
			"2018-11-04T01:00:00-02:00 2018-11-05T00:00:00-02:00"},
		{"midnight repeated", "@daily", "America/Havana", "2020-10-31T12:00:00-04:00",
			"2020-11-01T00:00:00-04:00 2020-11-02T00:00:00-05:00"},
		{"a whole day skipped", "0 9 * * *", "Pacific/Apia", "2011-12-29T12:00:00-10:00",
			"2011-12-31T00:00:00+14:00 2011-12-31T09:00:00+14:00"},
		{"the end of a leap year", "0 12 * * *", "Europe/Paris", "2040-12-30T00:00:00+01:00",
			"2040-12-30T12:00:00+01:00 2040-12-31T12:00:00+01:00 2041-01-01T12:00:00+01:00"},
		{"a century with no leap day", "0 0 29 2 *", "Europe/Paris", "2096-03-01T00:00:00+01:00", "2104-02-29T00:00:00+01:00"},
		{"either day field is enough", "0 0 13 * fri", "", "2027-01-07T00:00:00Z",
			"2027-01-08T00:00:00Z 2027-01-13T00:00:00Z 2027-01-15T00:00:00Z"},
		{"Sunday is 7 too", " 0  0 * * 7\r\n", "", "2027-01-01T00:00:00Z", "2027-01-03T00:00:00Z"},
	} {
		t.Run(c.name, func(t *testing.T) {
			next, err := calendar.Parse(c.cron, c.zone, 0)
			if err != nil {
				t.Fatal(err)
			}
			at := instant(t, c.after)
			for want := range strings.FieldsSeq(c.want) {
				if at = next(at); !at.Equal(instant(t, want)) {
					t.Fatalf("got %s, want %s", at.In(instant(t, want).Location()), want)
				}
			}
		})
	}
}

func instant(t *testing.T, text string) time.Time {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestIntervalsCountFrom1970(t *testing.T) {
	next, err := calendar.Parse("", "", 1500*time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	for after, want := range map[int64]int64{0: 1500, 1499: 1500, 1500: 3000, 1_800_000_000_001: 1_800_000_001_500} {
		if got := next(time.UnixMilli(after)).UnixMilli(); got != want {
			t.Errorf("after %d ms: got %d, want %d", after, got, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range []struct {
		cron, zone string
		every      time.Duration
		want       string
	}{
		{"", "", 0, "either"},
		{"@daily", "", time.Hour, "either"},
		{"", "Europe/Paris", time.Hour, "no time zone"},
		{"", "", -time.Hour, "a second or more"},
		{"", "", time.Millisecond, "a second or more"},
		{"@daily", "Local", 0, "in full"},
		{"CRON_TZ=UTC @daily", "", 0, "by itself"},
		{"@daily", "Mars/Olympus", 0, "Mars/Olympus"},
		{"@every 1h", "", 0, "as an interval"},
		{"@reboot", "", 0, "@reboot"},
		{"* * * *", "", 0, "5 fields"},
		{"* * * * * *", "", 0, "5 fields"},
		{"61 * * * *", "", 0, "61"},
		{"*/0 * * * *", "", 0, "step"},
		{"0 0 30 2 *", "Europe/Paris", 0, "never ticks"},
	} {
		if _, err := calendar.Parse(c.cron, c.zone, c.every); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got the error %v", c, err)
		}
	}
}

// field is the values that a part of an expression names, or nil for all.
type field []int

func (f field) has(n int) bool { return f == nil || slices.Contains(f, n) }

func (f field) String() string {
	if f == nil {
		return "*"
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]int(f)), "[]"), " ", ",")
}

func drawField(t *rapid.T, name string, values ...int) field {
	if rapid.IntRange(0, 2).Draw(t, "any "+name) == 0 {
		return nil
	}
	return rapid.SliceOfNDistinct(rapid.SampledFrom(values), 1, 3, rapid.ID).Draw(t, name)
}

// watch reads a wall clock every minute, and ticks as a person would who had been told the rules.
func watch(from, until time.Time, byTheHour bool, matches func(wall time.Time) bool) (ticks []int64) {
	wallOf := func(t time.Time) time.Time {
		_, offset := t.Zone()
		return t.UTC().Add(time.Duration(offset) * time.Second)
	}
	start := from.Add(-3 * time.Hour)
	for at, reached := start, wallOf(start); at.Before(until); at = at.Add(time.Minute) {
		wall, due := wallOf(at), false
		for reached.Before(wall) {
			reached = reached.Add(time.Minute)
			due = due || matches(reached)
		}
		if byTheHour {
			due = matches(wall)
		}
		if due && at.After(from) {
			ticks = append(ticks, at.Unix())
		}
	}
	return ticks
}

// eventfulDays are the starts of the days of a year on which the clocks change, and of its last day.
func eventfulDays(year int, zone *time.Location) (days []time.Time) {
	for day := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() == year; day = day.Add(24 * time.Hour) {
		_, before := day.In(zone).Zone()
		if _, after := day.Add(24 * time.Hour).In(zone).Zone(); before != after || day.Month() == 12 && day.Day() == 31 {
			days = append(days, day.In(zone))
		}
	}
	return days
}

func TestTicksAgreeWithAWatchedClock(t *testing.T) {
	zones := []string{
		"UTC", "America/New_York", "Europe/Dublin", "Australia/Lord_Howe", "America/Santiago", "America/Havana",
		"Africa/Casablanca", "Pacific/Chatham", "Antarctica/Troll", "America/Nuuk", "Asia/Beirut", "Pacific/Apia",
	}
	rapid.Check(t, func(t *rapid.T) {
		minutes, hours := drawField(t, "minutes", 0, 15, 30, 45, 59), drawField(t, "hours", 0, 1, 2, 3, 23)
		days, weekdays := drawField(t, "days", 1, 7, 25, 28, 31), drawField(t, "weekdays", 0, 1, 6)
		matches := func(wall time.Time) bool {
			day, weekday := days.has(wall.Day()), weekdays.has(int(wall.Weekday()))
			return minutes.has(wall.Minute()) && hours.has(wall.Hour()) && (day && weekday || days != nil && weekdays != nil && (day || weekday))
		}
		zone, err := time.LoadLocation(rapid.SampledFrom(zones).Draw(t, "zone"))
		if err != nil {
			t.Fatal(err)
		}
		next, err := calendar.Parse(fmt.Sprint(minutes, hours, days, " * ", weekdays), zone.String(), 0)
		if err != nil {
			t.Fatal(err)
		}
		year := rapid.SampledFrom([]int{2011, 2027, 2028, 2037, 2038, 2040, 2100, 2400, 9996}).Draw(t, "year")
		for _, day := range eventfulDays(year, zone) {
			from, until := day.Add(time.Duration(rapid.IntRange(-1440, 1440).Draw(t, "start"))*time.Minute), day.Add(48*time.Hour)
			var got []int64
			late := time.Duration(rapid.Int64Range(0, int64(time.Minute)-1).Draw(t, "late"))
			for at := next(from.Add(late)); at.Before(until); at = next(at) {
				got = append(got, at.Unix())
			}
			if want := watch(from, until, hours == nil, matches); !slices.Equal(got, want) {
				t.Fatalf("after %s: got %v, want %v", from, got, want)
			}
		}
	})
}
