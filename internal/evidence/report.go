package evidence

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

var (
	//go:embed report.html.tmpl
	pageSource string
	//go:embed report.css
	pageStyle string
)

// The page shows the start of a long list. The record has all of it.
const (
	maxSteps     = 60
	maxProcesses = 8
)

func render(m Manifest, records []Record) ([]byte, error) {
	page, err := template.New(ReportFile).Funcs(template.FuncMap{
		"style":     func() template.CSS { return template.CSS(pageStyle) },
		"comma":     humanize.Comma,
		"class":     func(v Verdict) string { return strings.ReplaceAll(string(v), " ", "-") },
		"scenarios": func(rs []Record) [][]Record { return chunks(rs, func(r Record) string { return r.Scenario }) },
		"timeline":  timelineOf,
		"processes": func(r Record) []Process { return r.Processes[:min(len(r.Processes), maxProcesses)] },
	}).Parse(pageSource)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = page.Execute(&out, struct {
		Manifest
		Groups   [][]Record
		Troubles []trouble
	}{m, chunks(records, func(r Record) string { return r.Group }), troubles(records)})
	return bytes.ToValidUTF8(out.Bytes(), []byte("\uFFFD")), err
}

// chunks gathers the records that share a key, in order of first appearance.
func chunks(records []Record, key func(Record) string) (all [][]Record) {
	place := map[string]int{}
	for _, r := range records {
		i, known := place[key(r)]
		if !known {
			i, all = len(all), append(all, nil)
			place[key(r)] = i
		}
		all[i] = append(all[i], r)
	}
	return all
}

// A trouble is the runs that failed, or did not run, for one reason.
type trouble struct {
	Verdict Verdict
	Reason  string
	Runs    []Record
}

func troubles(records []Record) (all []trouble) {
	for _, verdict := range []Verdict{Broken, Undecided, NotRun} {
		alike := slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return r.Verdict != verdict })
		for _, runs := range chunks(alike, func(r Record) string { return r.Reason }) {
			all = append(all, trouble{verdict, runs[0].Reason, runs})
		}
	}
	return all
}

// Names lists the runs, each scenario once.
func (t trouble) Names() string {
	var names []string
	for _, runs := range chunks(t.Runs, func(r Record) string { return r.Scenario }) {
		if len(runs) == 1 {
			names = append(names, runs[0].Name())
		} else {
			names = append(names, fmt.Sprintf("%s (%d runs)", runs[0].Scenario, len(runs)))
		}
	}
	return strings.Join(names, ", ")
}

// A timeline has a lane for each actor and a row for each event.
type timeline struct {
	Lanes   []string
	Steps   []step
	Omitted int
}

type step struct {
	Event
	Offset string
	Lane   int
}

func timelineOf(r Record) timeline {
	t := timeline{Omitted: max(0, len(r.Timeline)-maxSteps)}
	for _, e := range r.Timeline[:len(r.Timeline)-t.Omitted] {
		if !slices.Contains(t.Lanes, e.Actor) {
			t.Lanes = append(t.Lanes, e.Actor)
		}
		offset := float64(e.At.Sub(r.Timeline[0].At).Microseconds()) / 1000
		t.Steps = append(t.Steps, step{e, humanize.FormatFloat("#,###.#", offset), slices.Index(t.Lanes, e.Actor)})
	}
	return t
}
