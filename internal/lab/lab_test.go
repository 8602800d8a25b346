package lab

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/onceward/onceward/internal/evidence"
)

func TestBooksFindEachLossAndDoubleWhenTheTotalIsRight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var issued, rows []op
		var wantMissing, wantRepeated []string
		wantStrays := 0
		for i, copies := range rapid.SliceOf(rapid.IntRange(0, 3)).Draw(t, "copies") {
			o := op{Op: fmt.Sprint(i), Amount: 7}
			issued, rows = append(issued, o), append(rows, slices.Repeat([]op{o}, copies)...)
			if copies > 1 {
				wantRepeated = append(wantRepeated, o.Op)
			} else if copies == 0 {
				wantMissing, wantStrays = append(wantMissing, o.Op), wantStrays+1
				rows = append(rows, op{Op: o.Op, Amount: 8})
			}
		}
		b := newBooks(issued)
		for _, row := range rapid.Permutation(rows).Draw(t, "rows") {
			b.enter(row)
		}
		missing, repeated := b.audit()
		if !slices.Equal(missing, wantMissing) || !slices.Equal(repeated, wantRepeated) || len(b.strays) != wantStrays {
			t.Fatalf("missing %v, repeated %v, strays %v", missing, repeated, b.strays)
		}
	})
}

func TestOnlyTheIssuedOrderWithNoGapIsInTurn(t *testing.T) {
	issued := []op{{Op: "a1", Account: "a"}, {Op: "b1", Account: "b"}, {Op: "a2", Account: "a"}}
	for want, turns := range map[string]map[string]int{
		"": {"a1": 1, "b1": 1, "a2": 2},
		"a1 had turn 2 of a instead of 1; a2 had turn 1 of a instead of 2": {"a1": 2, "b1": 1, "a2": 1},
		"a2 had turn 3 of a instead of 2":                                  {"a1": 1, "b1": 1, "a2": 3},
		"b1 had turn 0 of b instead of 1":                                  {"a1": 1, "a2": 2},
	} {
		if got := strings.Join(outOfTurn(issued, turns), "; "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWithNoServersTheLabRunsWhatItCan(t *testing.T) {
	bare := &site{Trials: 5, postgres: shared{absence: "no PostgreSQL"}, broker: shared{absence: "no RabbitMQ"}}
	var able []string
	for _, r := range bare.plan(Scenarios()) {
		if r.obstacle == "" {
			able = append(able, r.Name)
			if r.variant != (variant{onSQLite, noBroker}) || r.Name == randomKillsName && r.kills != 5 {
				t.Errorf("planned: %s on %v with %d kills", r.Name, r.variant, r.kills)
			}
		}
	}
	if got := strings.Join(able, " "); got != "job-before-commit error-kinds conflict external-call frozen random-kills ordered-kills live-kills io-errors disk-full" {
		t.Error(got)
	}
}

func TestKillsAreSharedExactly(t *testing.T) {
	for kills := range 8 {
		runs := []run{{}, {obstacle: "absent"}, {}}
		shareKills(runs, kills)
		if a, b := runs[0], runs[2]; a.kills+b.kills != kills || a.kills-b.kills > 1 || (b.kills == 0) != (b.obstacle != "") {
			t.Errorf("%d kills: %+v", kills, runs)
		}
	}
}

func record(scenario string, verdict evidence.Verdict) evidence.Record {
	return evidence.Record{
		Scenario: scenario, Verdict: verdict,
		Counts: map[string]int64{countKills: 510, countTelling: 500, countOperations: 500_000, lost: 0},
	}
}

func TestOnlyWhatRanAndHeldIsAPass(t *testing.T) {
	held, absent := record("T01", evidence.Held), record("T02", evidence.NotRun)
	for _, c := range []struct {
		named   []string
		records []evidence.Record
		want    string
	}{
		{nil, []evidence.Record{held, absent}, "<nil>"},
		{[]string{"T01"}, []evidence.Record{held, record("T01", evidence.NotRun)}, "<nil>"},
		{[]string{"T01", "T02"}, []evidence.Record{held, absent}, "T02 was named and could not run"},
		{nil, []evidence.Record{absent}, "nothing ran"},
		{nil, []evidence.Record{held, record("T02", evidence.Broken)}, "1 of 2 runs did not hold"},
		{nil, []evidence.Record{held, record("T02", evidence.Undecided)}, "1 of 2 runs did not hold"},
	} {
		if got := fmt.Sprint(shortfall(c.named, c.records)); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestTheBoundIsClaimedOnlyIfAllHeld(t *testing.T) {
	if chance := math.Pow(1-bound(1000), 1000); math.Abs(chance-0.05) > 1e-9 {
		t.Errorf("at the bound, 1,000 trials pass with chance %v", chance)
	}
	held := record(randomKillsName, evidence.Held)
	totals, findings := headline([]evidence.Record{held, held, record("T01", evidence.Held)})
	if got := fmt.Sprint(totals, findings); totals[0].Count != 1020 || !strings.Contains(got, "0.30%") || !strings.Contains(got, "3.0 in a million") {
		t.Error(got)
	}
	if _, findings := headline([]evidence.Record{held, record(randomKillsName, evidence.Broken)}); findings != nil {
		t.Error(findings)
	}
}

// The engine takes its rig from a context alone, so a process is rigged only if it calls WithRig.
func TestOnlyTheWorkerRigsAnEngine(t *testing.T) {
	const sources = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	list, err := exec.Command("go", "list", "-deps", "-f", sources, "../../cmd/onceward").Output()
	if err != nil {
		t.Fatal(err)
	}
	var riggers []string
	for file := range strings.Lines(string(list)) {
		file = strings.TrimSpace(file)
		source, _ := os.ReadFile(file)
		pkg := filepath.Base(filepath.Dir(file))
		if bytes.Contains(source, []byte("WithRig(")) || bytes.Contains(source, []byte("worker.Main(")) ||
			pkg == "engine" && (bytes.Contains(source, []byte("Getenv")) || bytes.Contains(source, []byte("LookupEnv"))) {
			riggers = append(riggers, pkg+"/"+filepath.Base(file))
		}
	}
	slices.Sort(riggers)
	if got := strings.Join(riggers, " "); got != "engine/rig.go onceward/lab.go worker/worker.go" {
		t.Error(got)
	}
}
