package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth, margin    = 860, 20
	panelsLeft, panelsTop = 58, 112
	panelHeight, panelGap = 130, 14
	rowPitch              = 202
)

// The panels share their axes: waits in seconds, and costs as a multiple of busyhold's.
const (
	longestWait         = 180
	leastCost, mostCost = 0.5, 12
)

// The chart brings its own background, so that it reads the same on light and dark pages.
const (
	paper  = "#ffffff"
	shade  = "#eceff2"
	rule   = "#d0d7de"
	ink    = "#1f2328"
	faint  = "#59636e"
	ours   = "#0969da"
	theirs = "#c2610c"
)

const chartTitle = "Pod-seconds against 99th-percentile wait, in a simulation. Lower and further left is better."

type point struct{ x, y float64 }

type canvas struct{ strings.Builder }

func (c *canvas) text(at point, colour, attributes, text string) {
	fmt.Fprintf(c, "<text x='%.0f' y='%.0f' fill='%s' %s>%s</text>\n", at.x, at.y, colour, attributes, html.EscapeString(text))
}

func (c *canvas) box(from, to point, colour string) {
	fmt.Fprintf(c, "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'/>\n", from.x, from.y, to.x-from.x, to.y-from.y, colour)
}

func (c *canvas) line(colour string, width float64, points ...point) {
	fmt.Fprintf(c, "<polyline fill='none' stroke='%s' stroke-width='%g' stroke-linejoin='round' points='", colour, width)
	for _, p := range points {
		fmt.Fprintf(c, "%.1f,%.1f ", p.x, p.y)
	}
	c.WriteString("'/>\n")
}

func (c *canvas) dot(at point) {
	fmt.Fprintf(c, "<circle cx='%.1f' cy='%.1f' r='5' fill='%s' stroke='%s'/>\n", at.x, at.y, ours, paper)
}

func (c *canvas) square(at point) {
	c.box(point{at.x - 4, at.y - 4}, point{at.x + 4, at.y + 4}, theirs)
}

const bold, centred, rightAligned = "font-weight='bold'", "text-anchor='middle'", "text-anchor='end'"

// drawChart has a row for each broker, and in it a panel for each workload.
func drawChart(brokers [][]comparison) string {
	var c canvas
	c.text(point{margin, 30}, ink, bold+" font-size='15'", chartTitle)
	c.legend(54)
	for row, list := range brokers {
		top := float64(panelsTop + row*rowPitch)
		c.text(point{margin, top - 28}, ink, bold, list[0].broker)
		c.text(point{margin + 72, top - 28}, faint, "", "pod-seconds, as a multiple of busyhold's")
		pitch := (chartWidth - panelsLeft) / len(list)
		for column, compared := range list {
			p := panel{&c, point{float64(panelsLeft + column*pitch), top}, float64(pitch - panelGap)}
			p.axes(column == 0)
			p.plot(compared)
		}
	}
	height := panelsTop + len(brokers)*rowPitch - 16
	c.text(point{chartWidth / 2, float64(height - 16)}, faint, centred, "99th-percentile wait, in seconds")
	return fmt.Sprintf(`<svg xmlns='http://www.w3.org/2000/svg' width='%[1]d' height='%[2]d' viewBox='0 0 %[1]d %[2]d' role='img' font-family='Helvetica, Arial, sans-serif' font-size='13'>
<title>%[3]s</title>
<rect x='0.5' y='0.5' width='%[4]d' height='%[5]d' rx='8' fill='%[6]s' stroke='%[7]s'/>
%[8]s</svg>
`, chartWidth, height, chartTitle, chartWidth-1, height-1, paper, rule, c.String())
}

func (c *canvas) legend(y float64) {
	c.dot(point{26, y - 4})
	c.text(point{38, y}, ink, "", "busyhold, maxWait: 2m")
	c.square(point{216, y - 4})
	c.text(point{228, y}, ink, "", "KEDA's defaults")
	c.line(theirs, 2, point{356, y - 4}, point{378, y - 4})
	c.text(point{384, y}, ink, "", "KEDA's best settings for each workload")
	c.box(point{664, y - 11}, point{680, y + 2}, shade)
	c.text(point{686, y}, ink, "", "longer than 2 minutes")
}

type panel struct {
	*canvas
	topLeft point
	width   float64
}

// at places a wait and a cost, on the edge of the panel if they are beyond it.
func (p panel) at(wait, cost float64) point {
	down := math.Log(mostCost/cost) / math.Log(mostCost/leastCost)
	return point{p.topLeft.x + p.width*min(wait/longestWait, 1), p.topLeft.y + panelHeight*min(max(down, 0), 1)}
}

func (p panel) axes(labelCosts bool) {
	p.box(p.at(maxWait, mostCost), p.at(longestWait, leastCost), shade)
	for _, cost := range []float64{leastCost, 1, 2, 5, 10} {
		left := p.at(0, cost)
		p.line(rule, 1, left, p.at(longestWait, cost))
		if labelCosts {
			p.text(point{left.x - 6, left.y + 4}, faint, rightAligned, fmt.Sprintf("%g×", cost))
		}
	}
	p.line(faint, 1, p.at(0, mostCost), p.at(0, leastCost), p.at(longestWait, leastCost))
	for _, wait := range []float64{0, 60, maxWait} {
		foot := p.at(wait, leastCost)
		p.text(point{foot.x, foot.y + 16}, faint, centred, fmt.Sprint(wait))
	}
}

func (p panel) plot(c comparison) {
	place := func(r result) point { return p.at(r.WaitP99, r.PodSeconds/c.ours.PodSeconds) }
	p.text(point{p.topLeft.x + p.width/2, p.topLeft.y - 6}, ink, centred, c.workload)

	// The curve is steps, since no setting was found between two of its points.
	var curve []point
	for i, r := range c.frontier {
		if r.WaitP99 > longestWait {
			break
		}
		until := result{WaitP99: longestWait, PodSeconds: r.PodSeconds}
		if i+1 < len(c.frontier) {
			until.WaitP99 = c.frontier[i+1].WaitP99
		}
		curve = append(curve, place(r), place(until))
	}
	p.line(theirs, 2, curve...)

	defaults := place(c.defaults)
	p.square(defaults)
	if c.defaults.WaitP99 > longestWait {
		p.text(point{defaults.x + 4, defaults.y + 17}, theirs, rightAligned, fmt.Sprintf("%.0f s", c.defaults.WaitP99))
	}
	p.dot(place(c.ours))
}
