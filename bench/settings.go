package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

// settings are what a sweep chooses for a peer. Each peer reads those that it has.
type settings struct {
	Workers int `json:"workers,omitempty"`
	// Pool is PostgreSQL connections for each process. Zero is as many as -pool allows.
	Pool int `json:"pool,omitempty"`
	// Prefetch is unacknowledged messages for each worker.
	Prefetch int `json:"prefetch,omitempty"`
	Batch    int `json:"batch,omitempty"`
	// IntervalMS is River's fetch cooldown, or DBOS's polling interval.
	IntervalMS int `json:"interval_ms,omitempty"`
}

func (s settings) String() string {
	text, _ := json.Marshal(s) // integers always encode
	return strings.NewReplacer(`{`, ``, `}`, ``, `"`, ``, `:`, ` `, `,`, `, `).Replace(string(text))
}

// A choice is a peer's settings for one row.
type choice struct {
	settings
	// Swept is false for a guess. Rate is what the sweep saw, and sizes the first run.
	Swept bool    `json:"swept"`
	Rate  float64 `json:"rate,omitempty"`
}

// tuned holds the choices by "row: contender".
type tuned map[string]choice

const tunedFile = "settings.json"

func tunedKey(r row, c contender) string { return r.name + ": " + c.name }

func loadTuned() (t tuned, err error) {
	text, err := os.ReadFile(tunedFile)
	if err != nil {
		return nil, fmt.Errorf("run this in the bench directory: %w", err)
	}
	if err := json.Unmarshal(text, &t); err != nil {
		return nil, fmt.Errorf("%s: %w", tunedFile, err)
	}
	return t, t.covers(allRows())
}

func (t tuned) covers(rows []row) error {
	for _, r := range rows {
		for _, c := range r.contenders {
			if _, found := t[tunedKey(r, c)]; len(c.axes) > 0 && !found {
				return fmt.Errorf("%s needs a first guess for %q", tunedFile, tunedKey(r, c))
			}
		}
	}
	return nil
}

// save writes a line for each choice.
func (t tuned) save() error {
	text, err := json.Marshal(t)
	if err != nil {
		return err
	}
	lines := strings.ReplaceAll(string(text[1:len(text)-1]), `},`, "},\n  ")
	return os.WriteFile(tunedFile, []byte("{\n  "+lines+"\n}\n"), 0o644)
}

func (b *bench) settingsOf(r row, c contender) choice {
	chosen := choice{settings: c.fixed}
	if len(c.axes) > 0 {
		chosen = b.tuned[tunedKey(r, c)]
	}
	if chosen.Pool = min(cmp.Or(chosen.Pool, b.pool), b.pool); r.work.SQLite {
		chosen.Pool = 0
	}
	return chosen
}
