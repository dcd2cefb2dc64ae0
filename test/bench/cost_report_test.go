//go:build bench

package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/busyhold/busyhold/test/testbed"
)

// A costFigure is one measurement, with what it is to be compared to.
type costFigure struct {
	Scenario string  `json:"scenario"`
	Measure  string  `json:"measure"`
	Value    float64 `json:"value"`
	// Versus names the figure Other: KEDA's, or the target.
	Versus string  `json:"versus,omitempty"`
	Other  float64 `json:"other,omitempty"`
	Ratio  float64 `json:"ratio,omitempty"`
}

// A costReport is printed and saved when its test ends.
type costReport struct {
	Go            string  `json:"go"`
	Cores         int     `json:"cores"`
	WindowSeconds float64 `json:"windowSeconds"`
	// LoadAverage, over the last five minutes, and the percentage of the cores'
	// time that a virtual machine's host took away, say how far the times can be trusted.
	LoadAverage   float64      `json:"loadAverage"`
	StolenPercent float64      `json:"stolenPercent"`
	Figures       []costFigure `json:"figures"`
}

func newCostReport(t *testing.T, name string) *costReport {
	r := &costReport{Go: runtime.Version(), Cores: runtime.NumCPU(), WindowSeconds: costWindow.Seconds()}
	start, stolen := time.Now(), stolenSeconds(t)
	t.Cleanup(func() {
		r.StolenPercent = threeDigits(100 * (stolenSeconds(t) - stolen) / time.Since(start).Seconds() / float64(r.Cores))
		r.print()
		if !t.Failed() {
			r.save(t, filepath.Join(testbed.Root(t), "test", "bench", "results", name+".json"))
		}
	})
	return r
}

func (r *costReport) add(scenario, measure string, value float64) {
	r.Figures = append(r.Figures, costFigure{Scenario: scenario, Measure: measure, Value: threeDigits(value)})
}

func (r *costReport) compare(scenario, measure string, value float64, versus string, other float64) {
	f := costFigure{Scenario: scenario, Measure: measure, Value: threeDigits(value)}
	if other > 0 {
		f.Versus, f.Other, f.Ratio = versus, threeDigits(other), threeDigits(value/other)
	}
	r.Figures = append(r.Figures, f)
}

func threeDigits(x float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return rounded
}

func (r *costReport) print() {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, f := range r.Figures {
		fmt.Fprintf(table, "%s\t%s\t%g\t", f.Scenario, f.Measure, f.Value)
		if f.Versus != "" {
			fmt.Fprintf(table, "%g x %s (%g)", f.Ratio, f.Versus, f.Other)
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush()
}

// save keeps the earlier figures of scenarios that did not run.
func (r *costReport) save(t *testing.T, path string) {
	if text, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
		var earlier costReport
		must(t, json.Unmarshal(text, &earlier))
		r.Figures = append(r.Figures, slices.DeleteFunc(earlier.Figures, func(old costFigure) bool {
			return slices.ContainsFunc(r.Figures, func(f costFigure) bool { return f.Scenario == old.Scenario })
		})...)
	}
	r.LoadAverage = testbed.LoadAverage(t)
	text, err := json.MarshalIndent(r, "", "  ")
	must(t, err)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, append(text, '\n'), 0o644))
}

func msSince(start time.Time) float64 { return 1000 * time.Since(start).Seconds() }
