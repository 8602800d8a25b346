package main

import (
	"encoding/xml"
	"strings"
	"testing"
)

func resultOf(name string, f figure, ours float64, peers ...float64) rowResult {
	r := rowResult{Name: name, Title: name + " <&>", Scale: 1, Figures: []figure{f},
		Entries: []entry{{Name: "Onceward", Ours: true, Samples: []sample{{f.Name: ours}}}}}
	for _, peer := range peers {
		r.Entries = append(r.Entries, entry{Name: "peer", Samples: []sample{{f.Name: peer}}})
	}
	return r
}

func TestVerdicts(t *testing.T) {
	speed, delay := faster(5, 10)[0], figure{Name: "p99", Must: 1.5, Aim: 1, Lower: true}
	for want, r := range map[string]rowResult{
		"4.00× MISSED":   resultOf("", speed, 400, 10, 100),
		"5.00× met":      resultOf("", speed, 500, 100, 10),
		"10.00× aim met": resultOf("", speed, 1000, 100),
		"2.00× MISSED":   resultOf("", delay, 4, 8, 2),
		"0.50× aim met":  resultOf("", delay, 1, 2),
		" MISSED":        resultOf("", atMost(peakMemory, " MB", 150), 151),
		" ":              resultOf("", speed, 400),
	} {
		l := r.lines()[0]
		if got := l.ratioText() + " " + l.verdict(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLaterFilesReplaceRows(t *testing.T) {
	speed := faster(1, 0)[0]
	failed := resultOf("stored/effect", speed, 9, 1)
	failed.Error = "a key has no effect"
	rows := merge([]results{
		{Rows: []rowResult{resultOf("stored/effect", speed, 7, 1), resultOf("queue/insert", speed, 2, 1), resultOf("queue/sqlite", speed, 4, 1)}},
		{Rows: []rowResult{failed, resultOf("queue/insert", speed, 3, 1)}},
	})
	lines := strings.Split(strings.TrimSpace(table(rows)), "\n")[2:]
	if len(lines) != 3 || !strings.Contains(lines[0], "3.00×") || !strings.Contains(lines[1], "4.00×") || !strings.Contains(lines[2], "FAILED") {
		t.Errorf("table:\n%s", table(rows))
	}
	drawing, err := chart(rows, "")
	if err == nil {
		err = xml.Unmarshal([]byte(drawing), new(struct{}))
	}
	if err != nil || strings.Count(drawing, `<rect class=`) != 4 {
		t.Errorf("want well-formed XML with four bars, got %v:\n%s", err, drawing)
	}
}
