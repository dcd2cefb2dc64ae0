package main

import (
	"fmt"
	"html"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth  = 860
	margin      = 20
	labelsWidth = 190
	columnWidth = 215
	longestBar  = 150
	rowHeight   = 20
)

// The chart brings its own background, so that it reads the same on light and dark pages.
const (
	paper  = "#ffffff"
	rule   = "#d0d7de"
	ink    = "#1f2328"
	faint  = "#59636e"
	ours   = "#0969da"
	theirs = "#d97706"
)

type column struct {
	title string
	value func(series) float64
	label func(series) string
}

var columns = []column{
	{
		"Jobs interrupted",
		func(s series) float64 { return s.sum(interrupted) },
		func(s series) string { return fmt.Sprintf("%.0f", s.sum(interrupted)) },
	},
	{"Pod-seconds", func(s series) float64 { return s.median(podSeconds) }, series.cost},
	{
		"Wait, 95th percentile",
		func(s series) float64 { return s.median(waitP95) },
		func(s series) string { return fmt.Sprintf("%.1f s", s.median(waitP95)) },
	},
}

type canvas struct{ strings.Builder }

func (c *canvas) text(x, y int, colour, weight, text string) {
	fmt.Fprintf(c, "<text x='%d' y='%d' fill='%s' font-weight='%s'>%s</text>\n", x, y, colour, weight, html.EscapeString(text))
}

func (c *canvas) box(x, y, width, height int, colour string) {
	fmt.Fprintf(c, "<rect x='%d' y='%d' width='%d' height='%d' fill='%s'/>\n", x, y, width, height, colour)
}

func columnLeft(i int) int { return margin + labelsWidth + i*columnWidth }

// drawChart gives each contender a row of bars. The bars of a column share one scale.
func drawChart(runs []run) string {
	workloads := byWorkload(runs)
	var c canvas
	y := margin + 12
	c.text(margin, y, faint, "normal", "Lower is better")
	most := make([]float64, len(columns))
	for i, column := range columns {
		c.text(columnLeft(i), y, ink, "bold", column.title)
		for _, contenders := range workloads {
			for _, s := range contenders {
				most[i] = max(most[i], column.value(s))
			}
		}
	}

	for _, contenders := range workloads {
		c.box(margin, y+12, chartWidth-2*margin, 1, rule)
		y += 12 + rowHeight
		first := contenders[0]
		c.text(margin, y, ink, "bold", first[0].Workload)
		c.text(columnLeft(0), y, faint, "normal", fmt.Sprintf("of %.0f in %d runs", first.sum(jobs), len(first)))
		for _, s := range contenders {
			y += rowHeight
			c.row(y, s, most)
		}
	}

	c.box(margin, y+12, chartWidth-2*margin, 1, rule)
	y += 12 + rowHeight
	c.text(margin, y, faint, "normal", "default and hold have the short grace period; least-busy, protectAfter and the tuned have the long one, which outlasts any job.")
	y += rowHeight
	c.text(margin, y, faint, "normal", "Pod-seconds and waits are medians of the runs. + means that jobs or pods were left at the time limit.")

	height := y + margin
	return fmt.Sprintf(`<svg xmlns='http://www.w3.org/2000/svg' width='%[1]d' height='%[2]d' viewBox='0 0 %[1]d %[2]d' role='img' font-family='Helvetica, Arial, sans-serif' font-size='13'>
<title>Interrupted jobs, pod-seconds and waiting time under busyhold and under KEDA's own triggers</title>
<rect x='0.5' y='0.5' width='%[3]d' height='%[4]d' rx='8' fill='%[5]s' stroke='%[6]s'/>
%[7]s</svg>
`, chartWidth, height, chartWidth-1, height-1, paper, rule, c.String())
}

func (c *canvas) row(y int, s series, most []float64) {
	colour := theirs
	if strings.HasPrefix(s[0].Contender, "busyhold") {
		colour = ours
	}
	c.text(margin+10, y, ink, "normal", s[0].Contender)
	for i, column := range columns {
		width := 1
		if value := column.value(s); value > 0 {
			width = max(width, int(longestBar*value/most[i]))
		}
		c.box(columnLeft(i), y-12, width, 14, colour)
		c.text(columnLeft(i)+width+6, y, ink, "normal", column.label(s))
	}
}
