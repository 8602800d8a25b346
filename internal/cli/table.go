package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

const (
	// maxCell is the width at which a cell is cut. "jobs show" and --json give the whole text.
	maxCell = 100
	// minLastCell is the least room in which the last column is cut to fit the screen, and not wrapped.
	minLastCell = 24
)

// table is rows of anyone's text under a header.
type table struct {
	header []string
	rows   [][]string
}

// newTable takes the columns' names. One that begins with ">" is aligned to the right, and one that
// ends with "?" is left out if all its cells are empty.
func newTable(header ...string) *table { return &table{header: header} }

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) print(to *Terminal) {
	lines := make([]string, 1+len(t.rows))
	for i, name := range t.header {
		if strings.HasSuffix(name, "?") && !slices.ContainsFunc(t.rows, func(row []string) bool { return row[i] != "" }) {
			continue
		}
		cells, width, limit := []string{strings.Trim(name, ">?")}, 0, maxCell
		if room := to.width - uniseg.StringWidth(lines[0]) - 1; i == len(t.header)-1 && room >= minLastCell {
			limit = room
		}
		for _, row := range t.rows {
			cells = append(cells, cmp.Or(cut(Clean(row[i]), limit), "-"))
		}
		for _, cell := range cells {
			width = max(width, uniseg.StringWidth(cell))
		}
		for n, cell := range cells {
			if padding := strings.Repeat(" ", width-uniseg.StringWidth(cell)); name[0] == '>' {
				lines[n] += padding + cell + "  "
			} else {
				lines[n] += cell + padding + "  "
			}
		}
	}
	for _, line := range lines {
		to.Say("%s", strings.TrimRight(line, " "))
	}
}

func cut(text string, width int) string {
	for chars := uniseg.NewGraphemes(text); chars.Next(); {
		if width -= chars.Width(); width < 0 {
			from, _ := chars.Positions()
			return text[:from] + "…"
		}
	}
	return text
}
