package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/prose"
)

const (
	sparkStep, sparksPerMinute, sparkMinutes = 5 * time.Second, 12, 5
	// sparkLegend is the room left for the figures after a sparkline.
	sparkLegend = 20
)

// sparklines draws the history that the server keeps, so they are full from the first frame.
func (p *page) sparklines(t status.Trigger, now time.Time) {
	current := status.Sample{At: now, Backlog: t.Waiting + t.Due, Running: t.Running, WantedReplicas: t.WantedReplicas, Unavailable: t.Error != ""}
	steps := sparksPerMinute * min(max((p.width()-labelWidth-sparkLegend)/sparksPerMinute, 1), sparkMinutes)
	samples := resample(append(slices.Clone(t.History), current), now, steps)

	p.blankLine()
	p.sparkline("Backlog", samples, func(s *status.Sample) int { return s.Backlog })
	p.sparkline("Running", samples, func(s *status.Sample) int { return s.Running })
	p.sparkline("Wanted", samples, func(s *status.Sample) int { return s.WantedReplicas })
	axis := fmt.Sprintf("%*s%-*snow", labelWidth, "", steps-len("now"), prose.Span(time.Duration(steps)*sparkStep)+" ago")
	p.lines = append(p.lines, p.paint(dim, axis))
}

// resample returns the sample that was current at each step up to now, or nil before the first.
func resample(history []status.Sample, now time.Time, steps int) []*status.Sample {
	samples := make([]*status.Sample, steps)
	for i := range samples {
		at := now.Add(-time.Duration(steps-1-i) * sparkStep)
		for j := range history {
			if !history[j].At.After(at) {
				samples[i] = &history[j]
			}
		}
	}
	return samples
}

func (p *page) sparkline(label string, samples []*status.Sample, value func(*status.Sample) int) {
	peak := 0
	for _, s := range samples {
		if s != nil {
			peak = max(peak, value(s))
		}
	}
	var line strings.Builder
	for _, s := range samples {
		switch {
		case s == nil:
			line.WriteRune(' ')
		case s.Unavailable:
			line.WriteRune('?')
		default:
			line.WriteRune(prose.Bar(float64(value(s)), float64(peak)))
		}
	}
	legend := fmt.Sprintf("peak %d", peak)
	if last := samples[len(samples)-1]; !last.Unavailable {
		legend = fmt.Sprintf("%d (%s)", value(last), legend)
	}
	p.lines = append(p.lines, p.paint(dim, fmt.Sprintf("%-*s", labelWidth, label))+line.String()+"  "+legend)
}
