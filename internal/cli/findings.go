package cli

import (
	"strings"

	"github.com/onceward/onceward/internal/doctor"
)

// Findings prints what doctor found, and fails with ErrUnwell if any of it is a problem.
func (t *Terminal) Findings(findings []doctor.Finding) error {
	counts := map[doctor.Level]int{}
	for _, f := range findings {
		counts[f.Level]++
	}
	problems, warnings := counts[doctor.Problem], counts[doctor.Warning]
	err := t.Answer(map[string]any{"findings": findings, "problems": problems, "warnings": warnings}, func() {
		for _, f := range findings {
			level := string(f.Level)
			if f.Level == doctor.Problem || f.Level == doctor.Warning {
				level = strings.ToUpper(level)
			}
			if t.Say("%-7s  %-10s  %s", level, f.Area, f.Message); f.Remedy != "" {
				t.Say("%21s-> %s", "", f.Remedy)
			}
		}
		t.Say("")
		t.Say("%s, %s.", Count(problems, "problem"), Count(warnings, "warning"))
	})
	if err == nil && problems > 0 {
		return ErrUnwell
	}
	return err
}
