package main

import (
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth, margin = 860, 24
	barLeft, barSpan   = 230, 480
	barHeight, barStep = 14, 19
)

const chartStyle = `<style>
text { font: 12px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.head { font-size: 17px; font-weight: 600 } .title { font-size: 13px; font-weight: 600 } .note { fill: #59636e }
.name { text-anchor: end } .ours { fill: #0b6bcb } .peer { fill: #aeb7c2 } .ratio { font-weight: 600; fill: #0b6bcb }
line { stroke: #1f2328; stroke-opacity: .6 }
</style>`

type canvas struct {
	strings.Builder
	y int
}

func (c *canvas) text(class string, x int, text string) {
	fmt.Fprintf(c, `<text class=%q x="%d" y="%d">%s</text>`+"\n", class, x, c.y, html.EscapeString(text))
}

// chart draws the first figure of each row that matches, on a white ground that suits any page.
func chart(rows []rowResult, pattern string) (string, error) {
	chosen, err := regexp.Compile(pattern)
	if err != nil {
		return "", err
	}
	c := &canvas{y: margin + 12}
	c.text("head", margin, "Onceward and its peers, on the same servers and work")
	c.y += 20
	c.text("note", margin, "Bars are medians, and lines run from the least to the most. Each group has its own scale, from zero.")
	var hardware []string
	for _, r := range rows {
		if lines := r.lines(); chosen.MatchString(r.Name) && len(lines) > 0 {
			c.group(r.label(lines[0]), slices.DeleteFunc(slices.Clone(lines), func(l line) bool { return l.figure != lines[0].figure }))
			if !slices.Contains(hardware, r.machine.Hardware) {
				hardware = append(hardware, r.machine.Hardware)
			}
		}
	}
	c.y += 32
	c.text("note", margin, strings.Join(hardware, "; "))
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>Benchmark results</title>
%s
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, chartWidth, c.y+margin, chartStyle, c.String()), nil
}

func (c *canvas) group(title string, lines []line) {
	first := lines[0]
	if first.Lower {
		title += " (less is better)"
	}
	c.y += 32
	c.text("title", margin, title)
	c.y += 2
	top := 1e-9
	for _, l := range lines {
		top = max(top, l.ours.most)
	}
	for _, peer := range first.peers {
		top = max(top, peer.most)
	}
	for _, l := range lines {
		class := "peer"
		if strings.HasPrefix(l.ours.name, "Onceward") {
			class = "ours"
		}
		c.bar(class, l.ours, top, l.Unit, l.ratioText())
	}
	for _, peer := range first.peers {
		c.bar("peer", peer, top, first.Unit, "")
	}
}

func (c *canvas) bar(class string, s score, top float64, unit, ratio string) {
	x := func(value float64) int { return barLeft + int(barSpan*value/top) }
	c.y += barStep
	c.text("name", barLeft-8, s.name)
	fmt.Fprintf(c, `<rect class=%q x="%d" y="%d" width="%d" height="%d" rx="2"/>`+"\n",
		class, barLeft, c.y-11, max(1, x(s.median)-barLeft), barHeight)
	fmt.Fprintf(c, `<line x1="%d" x2="%d" y1="%d" y2="%[3]d"/>`+"\n", x(s.least), x(s.most), c.y-4)
	fmt.Fprintf(c, `<text x="%d" y="%d">%s<tspan class="ratio" dx="8">%s</tspan></text>`+"\n",
		x(s.most)+8, c.y, html.EscapeString(number(s.median)+unit), ratio)
}
