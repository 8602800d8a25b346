package main

import (
	"context"
	"slices"
	"time"
)

// allRows lists the families of rows in the order of the report.
func allRows() []row {
	return slices.Concat(queueRows(), storedRows(), submitRows(), outboxRows(), chainRows(), latencyRows(),
		cliffRows(), distantRows(), keyRows(), pageRows(), footprintRows())
}

// A row is one kind of work, and those who compete at it.
type row struct {
	name, title string
	work        work
	// measure takes one contender through one run, and fails unless the effects are exactly right.
	measure func(context.Context, *trial) (sample, error)
	// figures says which numbers of a sample are reported. The first is the headline.
	figures    []figure
	contenders []contender

	// count fixes the jobs in a run. Without it, each contender gets what it does in about seconds,
	// or in runSeconds.
	count   int
	seconds float64
	// rounds, if set, is the most rounds to run.
	rounds int
	// limit fails a run, with its set-up, that takes longer. The default is a minute.
	limit time.Duration
}

const runSeconds = 1.1

// A sample is the numbers from one run, by name.
type sample map[string]float64

// Names in a sample.
const (
	rate = "rate"
	// wholeRate includes the first and last tenths, and so shows a slow start or stragglers.
	wholeRate = "whole-run rate"
	jobCount  = "jobs"
)

// A figure is a reported number and its targets. A target of zero is none.
type figure struct {
	Name string `json:"name"`
	Unit string `json:"unit"`
	// Must and Aim are ratios to the best peer or, if Absolute, in Unit.
	Must     float64 `json:"must,omitempty"`
	Aim      float64 `json:"aim,omitempty"`
	Absolute bool    `json:"absolute,omitempty"`
	// Lower is set if less is better.
	Lower bool `json:"lower,omitempty"`
}

func faster(must, aim float64) []figure {
	return []figure{{Name: rate, Unit: "/s", Must: must, Aim: aim}}
}

func atMost(name, unit string, must float64) figure {
	return figure{Name: name, Unit: unit, Must: must, Absolute: true, Lower: true}
}

// A contender is one way to do a row's work.
type contender struct {
	name string
	// ours marks those that are judged. The rest are what they are compared with.
	ours bool
	// program runs in a child process. If it is nil, the contender is `onceward serve`.
	program func(context.Context, *child) error
	books   books
	// guess is the rate that sizes the first run.
	guess float64
	// axes are the settings that a sweep may change. With none, fixed applies.
	axes  []axis
	fixed settings
	// vary changes the row's work for this contender.
	vary func(*work)
}

// books are queries that count the jobs in a contender's own tables.
type books struct {
	completed, refused string
	// stored gives two counts: jobs, and distinct keys.
	stored string
}

// baseline makes c the reference for a row that compares Onceward with itself.
func (c contender) baseline(name string, vary func(*work)) contender {
	c.name, c.ours, c.vary = name, false, vary
	return c
}

// pinned gives c settings that no sweep changes.
func (c contender) pinned(name string, s settings) contender {
	c.name, c.axes, c.fixed = name, nil, s
	return c
}

func (c contender) tuning(axes ...axis) contender {
	c.axes = axes
	return c
}

func (r row) workOf(c contender) work {
	w := r.work
	if c.vary != nil {
		c.vary(&w)
	}
	return w
}
