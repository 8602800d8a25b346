package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
)

// report prints result files as Markdown, and may draw them.
func report(args []string) error {
	flags := flag.NewFlagSet("bench report [-svg FILE] RESULTS...", flag.ExitOnError)
	svg := flags.String("svg", "", "write the chart to this `file`")
	charted := flags.String("chart-rows", "^(queue|live|stored|submit|outbox|chain)/", "chart the rows whose names match this `regexp`")
	_ = flags.Parse(args) // exits on an error
	if flags.NArg() == 0 {
		return errors.New("name at least one result file")
	}
	files := make([]results, flags.NArg())
	for i, path := range flags.Args() {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(text, &files[i]); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	rows := merge(files)
	fmt.Print(table(rows), "\n", machineList(rows), "\n", settingsTable(rows))
	if *svg == "" {
		return nil
	}
	drawing, err := chart(rows, *charted)
	if err != nil {
		return err
	}
	return os.WriteFile(*svg, []byte(drawing), 0o644)
}

// merge keeps the last result of each row, whole, so that a ratio never mixes two runs.
func merge(files []results) (rows []rowResult) {
	for _, file := range files {
		for _, r := range file.Rows {
			r.machine = file.Machine
			rows = append(slices.DeleteFunc(rows, func(old rowResult) bool { return old.Name == r.Name }), r)
		}
	}
	known := allRows()
	place := func(r rowResult) int { return slices.IndexFunc(known, func(k row) bool { return k.name == r.Name }) }
	slices.SortStableFunc(rows, func(a, b rowResult) int { return place(a) - place(b) })
	return rows
}

func tableRow(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func table(rows []rowResult) string {
	var out strings.Builder
	out.WriteString(tableRow("Work", "Median (least to most)", "Against", "Ratio to the best", "Must", "Aim", "Result"))
	out.WriteString("|---|---|---|--:|--:|--:|---|\n")
	for _, r := range rows {
		if r.Error != "" {
			out.WriteString(tableRow(r.Title, "", "", "", "", "", "FAILED"))
		}
		for _, l := range r.lines() {
			var peers []string
			for _, peer := range l.peers {
				peers = append(peers, peer.name+": "+peer.text(l.Unit))
			}
			out.WriteString(tableRow(r.label(l), l.ours.name+": "+l.ours.text(l.Unit), strings.Join(peers, "<br>"),
				l.ratioText(), l.targetText(l.Must), l.targetText(l.Aim), l.verdict()))
		}
	}
	return out.String()
}

func (r rowResult) label(l line) string {
	label := r.Title
	if l.Name != rate {
		label += ": " + l.Name
	}
	if r.Scale != 1 {
		label += fmt.Sprintf(" (at %g of the size)", r.Scale)
	}
	return label
}

// machineList names everything that any of the rows ran on.
func machineList(rows []rowResult) string {
	distinct := func(title string, field func(machine) string) string {
		var values []string
		for _, r := range rows {
			if value := field(r.machine); !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		return fmt.Sprintf("- %s: %s\n", title, strings.Join(values, "; "))
	}
	return distinct("Hardware", func(m machine) string { return m.Hardware }) +
		distinct("Servers", func(m machine) string { return m.Servers }) +
		distinct("Built with", func(m machine) string { return m.Peers }) +
		distinct("Onceward commit", func(m machine) string { return m.Commit })
}

func settingsTable(rows []rowResult) string {
	var out strings.Builder
	out.WriteString(tableRow("Row", "Rounds", "Settings") + "|---|--:|---|\n")
	for _, r := range rows {
		var cells []string
		rounds := 0
		for _, e := range r.Entries {
			text := e.Settings.String()
			if rounds = len(e.Samples); e.Unswept {
				text += " (not swept)"
			}
			if text != "" {
				cells = append(cells, e.Name+": "+text)
			}
		}
		out.WriteString(tableRow("`"+r.Name+"`", fmt.Sprint(rounds), strings.Join(cells, "<br>")))
	}
	return out.String()
}
