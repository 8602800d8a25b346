package dashboard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/onceward/onceward"
)

// A chart's SVG is this many units wide and high, with one column to a unit, and is stretched to fit.
const columns, height = 60, 100

type chart struct {
	Title, Unit string
	Series      []series
	// Scale labels the top, middle and bottom, and Times the left, middle and right.
	Scale, Times [3]string
	// Tips describe each column.
	Tips  []string
	Empty bool
}

type series struct {
	Class, Legend, Path string
}

// charts draws throughput and backlog from a multiple of columns minutes.
func charts(minutes []onceward.Minute) []chart {
	width := len(minutes) / columns
	var completed, failures, runs, backlog []int64
	var times []string
	for chunk := range slices.Chunk(minutes, width) {
		var done, failed int64
		for _, m := range chunk {
			done, failed = done+m.Completed, failed+m.Failures
		}
		completed, failures, runs = append(completed, done), append(failures, failed), append(runs, done+failed)
		backlog, times = append(backlog, chunk[width-1].Backlog), append(times, chunk[0].Start.UTC().Format("15:04 UTC"))
	}

	flow, top := axes("Throughput", "runs per "+strings.TrimPrefix(count(int64(width), "minute"), "1 "), runs, times)
	flow.Series = []series{
		{"completed", humanize.Comma(sum(completed)) + " completed", bars(make([]int64, columns), completed, top)},
		{"failed", count(sum(failures), "failed attempt"), bars(completed, runs, top)},
	}
	queue, top := axes("Backlog", "pending or retrying", backlog, times)
	queue.Series = []series{{"backlog", humanize.Comma(backlog[columns-1]) + " now", area(backlog, top)}}
	for i, at := range times {
		flow.Tips = append(flow.Tips, fmt.Sprintf("%s: %s completed, %s", at, humanize.Comma(completed[i]), count(failures[i], "failed attempt")))
		queue.Tips = append(queue.Tips, at+": "+count(backlog[i], "job"))
	}
	return []chart{flow, queue}
}

func sum(values []int64) (n int64) {
	for _, value := range values {
		n += value
	}
	return n
}

// axes gives a chart with no series, and the value at its top.
func axes(title, unit string, values []int64, times []string) (chart, float64) {
	peak := slices.Max(values)
	top := float64(roundUp(peak))
	label := func(n float64) string { return strings.ReplaceAll(humanize.SIWithDigits(n, 1, ""), " ", "") }
	return chart{
		Title: title, Unit: unit, Empty: peak == 0,
		Scale: [3]string{label(top), label(top / 2), "0"}, Times: [3]string{times[0], times[columns/2], "now"},
	}, top
}

// roundUp gives a round number, no less than n, whose half is whole.
func roundUp(n int64) int64 {
	for unit := int64(1); ; unit *= 10 {
		for _, step := range []int64{2, 4, 6, 8, 10} {
			if step*unit >= n {
				return step * unit
			}
		}
	}
}

func level(n int64, top float64) float64 { return height * (1 - float64(n)/top) }

// bars draws from low to high in each column. A bar is at least one unit high, so that a single
// failure among thousands of runs still shows.
func bars(low, high []int64, top float64) string {
	var d strings.Builder
	for i := range high {
		if base := level(low[i], top); high[i] > low[i] {
			fmt.Fprintf(&d, "M%d.14 %.1fh.72V%.1fh-.72z", i, base, min(level(high[i], top), base-1))
		}
	}
	return d.String()
}

// area closes its outline outside the picture, so that only the upper edge is seen stroked.
func area(values []int64, top float64) string {
	var d strings.Builder
	fmt.Fprintf(&d, "M-1 %dV%.1f", 2*height, level(values[0], top))
	for i, n := range values {
		fmt.Fprintf(&d, "L%d.5 %.1f", i, level(n, top))
	}
	fmt.Fprintf(&d, "H%dV%dz", columns+1, 2*height)
	return d.String()
}
