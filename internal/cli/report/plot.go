package report

import (
	"fmt"
	"strings"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/history"
	"github.com/busyhold/busyhold/internal/status/prose"
)

const plotColumns = 48

// A plot is the mean of a figure in each of equal steps of time. A step that is not covered has none.
type plot struct {
	label string
	means [plotColumns]*float64
	peak  float64
}

// A measure picks from figures a sum, and the seconds over which it was added up.
type measure func(status.Figures) (sum, seconds int64)

func newPlot(label string, periods []status.Period, of measure) plot {
	total := history.Total(periods)
	step := float64(total.To-total.From) / plotColumns
	p := plot{label: label}
	for i := range p.means {
		start := float64(total.From) + float64(i)*step
		var sum, seconds float64
		for _, period := range periods {
			if overlap := min(float64(period.To), start+step) - max(float64(period.From), start); overlap > step/1000 {
				share := overlap / float64(period.To-period.From)
				s, over := of(period.Figures)
				sum, seconds = sum+share*float64(s), seconds+share*float64(over)
			}
		}
		if seconds > 0 {
			p.means[i] = new(sum / seconds)
			p.peak = max(p.peak, sum/seconds)
		}
	}
	return p
}

// draw fills the height with top.
func (p plot) draw(top float64) string {
	var line strings.Builder
	for _, mean := range p.means {
		if mean == nil {
			line.WriteRune(' ')
		} else {
			line.WriteRune(prose.Bar(*mean, top))
		}
	}
	return fmt.Sprintf("%-*s%s  up to %s", labelWidth, p.label, line.String(), figure(p.peak))
}

// plots draws pods on one scale, so that they can be compared.
func (w *Workload) plots() (lines []string) {
	var pods []plot
	if w.Pods != nil {
		pods = append(pods,
			newPlot("Pods", w.Periods, func(f status.Figures) (int64, int64) { return f.Pods, f.PodsSeen }),
			newPlot("Busy pods", w.Periods, func(f status.Figures) (int64, int64) { return f.BusyPods, f.PodsSeen }))
	}
	if w.Estimate != nil {
		pods = append(pods, newPlot("Would ask for", w.Periods, func(f status.Figures) (int64, int64) { return f.AskedPods, f.Trial }))
	}
	top := 0.0
	for _, p := range pods {
		top = max(top, p.peak)
	}
	for _, p := range pods {
		lines = append(lines, p.draw(top))
	}

	running := newPlot("Running jobs", w.Periods, func(f status.Figures) (int64, int64) { return f.RunningJobs, f.Covered })
	waiting := newPlot("Waiting jobs", w.Periods, func(f status.Figures) (int64, int64) { return f.WaitingJobs, f.Covered })
	to := w.To.Format(minuteLayout)
	axis := fmt.Sprintf("%*s%-*s%s  (means)", labelWidth, "", plotColumns-len(to), w.From.Format(minuteLayout), to)
	return append(lines, running.draw(running.peak), waiting.draw(waiting.peak), axis)
}
