package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
)

// results is a result file. It keeps every sample, and the report works out the rest.
type results struct {
	Machine machine     `json:"machine"`
	Rows    []rowResult `json:"rows"`
}

type rowResult struct {
	Name    string   `json:"name"`
	Title   string   `json:"title"`
	Scale   float64  `json:"scale"`
	Figures []figure `json:"figures"`
	Entries []entry  `json:"contenders"`
	// Error is why the row stopped. Its samples then count for nothing.
	Error string `json:"error,omitempty"`

	machine machine
}

// An entry is one contender's rounds.
type entry struct {
	Name     string   `json:"name"`
	Ours     bool     `json:"ours,omitempty"`
	Settings settings `json:"settings"`
	Unswept  bool     `json:"unswept,omitempty"`
	Samples  []sample `json:"samples"`
}

func (e entry) values(name string) (values []float64) {
	for _, s := range e.Samples {
		values = append(values, s[name])
	}
	return values
}

func writeJSON(path string, r results) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// A score is one contender's figure.
type score struct {
	name string
	summary
}

func (s score) text(unit string) string {
	if s.least == s.most {
		return number(s.median) + unit
	}
	return fmt.Sprintf("%s%s (%s to %s)", number(s.median), unit, number(s.least), number(s.most))
}

// A line judges one of our contenders on one figure.
type line struct {
	figure
	ours score
	// peers has the best first.
	peers []score
}

// lines judges our contenders. If none ran, each of the others stands alone.
func (r rowResult) lines() (lines []line) {
	if r.Error != "" {
		return nil
	}
	for _, f := range r.Figures {
		var ours, peers []score
		for _, e := range r.Entries {
			if s := (score{e.Name, summarize(e.values(f.Name))}); e.Ours {
				ours = append(ours, s)
			} else {
				peers = append(peers, s)
			}
		}
		slices.SortStableFunc(peers, func(a, b score) int { return cmp.Compare(f.merit(b.median), f.merit(a.median)) })
		if ours == nil {
			ours, peers = peers, nil
		}
		for _, s := range ours {
			lines = append(lines, line{f, s, peers})
		}
	}
	return lines
}

// merit orders values so that more is better.
func (f figure) merit(value float64) float64 {
	if f.Lower {
		return -value
	}
	return value
}

// judged is what the targets apply to: the median, or its ratio to the best peer's.
func (l line) judged() (value float64, known bool) {
	if l.Absolute {
		return l.ours.median, true
	}
	if len(l.peers) == 0 || l.peers[0].median == 0 {
		return 0, false
	}
	return l.ours.median / l.peers[0].median, true
}

func (l line) ratioText() string {
	if ratio, known := l.judged(); known && !l.Absolute {
		return fmt.Sprintf("%.2f×", ratio)
	}
	return ""
}

func (l line) verdict() string {
	value, known := l.judged()
	switch {
	case !known || l.Must == 0:
		return ""
	case l.Aim != 0 && l.merit(value) >= l.merit(l.Aim):
		return "aim met"
	case l.merit(value) >= l.merit(l.Must):
		return "met"
	}
	return "MISSED"
}

func (f figure) targetText(target float64) string {
	if target == 0 {
		return ""
	}
	bound, unit := "", "×"
	if f.Lower {
		bound = "≤ "
	}
	if f.Absolute {
		unit = f.Unit
	}
	return fmt.Sprint(bound, target) + unit
}

// number keeps three significant digits, or two decimals below 1.
func number(v float64) string {
	switch {
	case v >= 100:
		unit := math.Pow(10, math.Floor(math.Log10(v))-2)
		return humanize.Comma(int64(math.Round(v/unit) * unit))
	case v >= 10:
		return humanize.Ftoa(math.Round(v*10) / 10)
	}
	return fmt.Sprintf("%.2f", v)
}
