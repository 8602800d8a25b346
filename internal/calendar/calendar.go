// Package calendar says when a schedule ticks.
package calendar

import (
	"errors"
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// As in crontab, a day that meets either of two restricted day fields ticks.
var parser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom)

// Parse returns a function that gives the first tick after a time, or the zero time if there is none.
// It takes either a cron expression, with an optional zone, or an interval.
func Parse(expression, zone string, every time.Duration) (func(time.Time) time.Time, error) {
	switch {
	case (expression == "") == (every == 0):
		return nil, errors.New("give either a cron expression or an interval")
	case every != 0 && zone != "":
		return nil, errors.New("an interval has no time zone")
	case every != 0 && (every < time.Second || every%time.Millisecond != 0):
		return nil, fmt.Errorf("the interval %s must be a second or more, in whole milliseconds", every)
	case every != 0:
		step := every.Milliseconds()
		return func(after time.Time) time.Time { return time.UnixMilli((after.UnixMilli()/step + 1) * step) }, nil
	case zone == "Local" || strings.Contains(expression, "TZ="):
		return nil, errors.New("name the time zone by itself and in full, such as Europe/Paris, so that every process agrees on it")
	}
	location, err := time.LoadLocation(zone)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(strings.TrimSpace(expression))
	if err != nil {
		return nil, fmt.Errorf("the cron expression %q: %w", expression, err)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf("%q is not a time of day: give an interval as an interval", expression)
	}
	wall := *spec // the parser shares its results
	wall.Location, wall.MaxSearchYears = time.UTC, 9
	c := clock{&wall, location}
	if c.next(time.Now()).IsZero() {
		return nil, fmt.Errorf("the cron expression %q never ticks", expression)
	}
	return c.next, nil
}

// clock applies an expression to a zone's wall clock, one stretch of constant offset at a time.
type clock struct {
	spec *cron.SpecSchedule
	zone *time.Location
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// bounds is ZoneBounds with an end that lies after t. Past a zone's listed changes, ZoneBounds ends
// each year after 365 days, which is a day early in a leap year.
func bounds(t time.Time) (start, end time.Time) {
	if start, end = t.ZoneBounds(); !end.IsZero() && !end.After(t) {
		end = end.Add(24 * time.Hour)
	}
	return start, end
}

func (c clock) next(after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	byTheHour := c.spec.Hour&everyHour == everyHour
	for stretch := after.In(c.zone); ; {
		start, end := bounds(stretch)
		shift := offset(stretch)
		if repeated := offset(start.Add(-time.Second)) - shift; !start.IsZero() && repeated > 0 && !byTheHour {
			if seen := start.Add(repeated - time.Second); after.Before(seen) {
				after = seen
			}
		}
		wall := c.spec.Next(after.UTC().Add(shift))
		if wall.IsZero() {
			return wall
		}
		tick := wall.Add(-shift)
		if end.IsZero() || tick.Before(end) {
			return tick
		}
		if skipped := offset(end) - shift; !byTheHour && tick.Before(end.Add(skipped)) {
			return end
		}
		stretch, after = end, end.Add(-time.Second)
	}
}
