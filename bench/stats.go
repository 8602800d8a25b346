package main

import (
	"math"
	"slices"
	"time"
)

// summary is the median and spread of some rounds.
type summary struct{ median, least, most float64 }

func summarize(values []float64) summary {
	if len(values) == 0 {
		return summary{}
	}
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return summary{(sorted[(n-1)/2] + sorted[n/2]) / 2, sorted[0], sorted[n-1]}
}

// percentile is the least of the values that p percent of them do not exceed.
func percentile(values []float64, p float64) float64 {
	rank := int(math.Ceil(p * float64(len(values)) / 100))
	return slices.Sorted(slices.Values(values))[max(rank, 1)-1]
}

// A curve is how much work was done by when. Neither ever falls.
type curve []point

type point struct{ seconds, done float64 }

func seconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

// curveOf makes a curve from the time at which each job ended.
func curveOf(stamps []float64) (c curve) {
	for i, at := range slices.Sorted(slices.Values(stamps)) {
		if len(c) > 0 && c[len(c)-1].seconds == at {
			c = c[:len(c)-1]
		}
		c = append(c, point{at, float64(i + 1)})
	}
	return c
}

// rate is the work a second between two shares of the total, interpolating between points. It is
// zero for a run too short to have one.
func (c curve) rate(from, to float64) float64 {
	if len(c) == 0 {
		return 0
	}
	total := c[len(c)-1].done
	first, last := c.reach(from*total), c.reach(to*total)
	if last.seconds <= first.seconds {
		return 0
	}
	return (last.done - first.done) / (last.seconds - first.seconds)
}

func (c curve) reach(done float64) point {
	i := slices.IndexFunc(c, func(p point) bool { return p.done >= done })
	if i == 0 {
		return c[0]
	}
	a, b := c[i-1], c[i]
	return point{a.seconds + (b.seconds-a.seconds)*(done-a.done)/(b.done-a.done), done}
}

// sample gives the steady rate, which leaves out the first and last tenths, and the whole run's.
// The curve stands for so many jobs.
func (c curve) sample(jobs int) sample {
	each := float64(jobs) / c[len(c)-1].done
	return sample{rate: each * c.rate(0.1, 0.9), wholeRate: each * c.rate(0, 1)}
}
