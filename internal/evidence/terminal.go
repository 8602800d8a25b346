package evidence

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Progress prints a line as each run ends. It is safe for concurrent use.
type Progress struct {
	mu          sync.Mutex
	w           io.Writer
	done, total int
}

// NewProgress expects total runs.
func NewProgress(w io.Writer, total int) *Progress { return &Progress{w: w, total: total} }

// Say reports a step that takes a while.
func (p *Progress) Say(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintf(p.w, "%9s %s\n", "...", plain(text))
}

// Done reports a run that has ended.
func (p *Progress) Done(r Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done++
	fmt.Fprintf(p.w, "%9s %-9s %6.1fs  %s\n", fmt.Sprintf("%d/%d", p.done, p.total), r.Verdict, r.Seconds, plain(r.Name()))
}

// PrintTable prints a row for each scenario, then each reason for a run that failed or did not run,
// the totals and the findings.
func PrintTable(w io.Writer, s Summary, records []Record) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SCENARIO\tRUNS\tWHAT")
	for _, runs := range chunks(records, func(r Record) string { return r.Scenario }) {
		fmt.Fprintf(table, "%s\t%s\t%s\n", plain(runs[0].Scenario), Count(runs), plain(runs[0].Title))
	}
	_ = table.Flush() // as with Fprint, a closed terminal is no reason to fail
	fmt.Fprintln(w)
	for _, t := range troubles(records) {
		fmt.Fprintf(w, "%s: %s\n    %s\n", strings.ToUpper(string(t.Verdict)), plain(t.Names()), plain(t.Reason))
	}
	var totals []string
	for _, t := range s.Totals {
		totals = append(totals, humanize.Comma(t.Count)+" "+t.What)
	}
	for _, line := range append([]string{strings.Join(totals, ", ")}, s.Findings...) {
		if line != "" {
			fmt.Fprintln(w, plain(line))
		}
	}
	fmt.Fprintln(w, "Runs:", Count(records))
}

func (t Tally) String() string {
	var parts []string
	for _, v := range t.Verdicts() {
		parts = append(parts, fmt.Sprint(t[v], " ", v))
	}
	return strings.Join(parts, ", ")
}

// plain keeps another program's output from steering the terminal.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, Redact(text))
}
