package setup

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/busyhold/busyhold/internal/status/prose"
)

// WriteYAML prints the objects in full.
func (r Result) WriteYAML(w io.Writer) error {
	texts := make([]string, len(r.Objects))
	for i, o := range r.Objects {
		texts[i] = o.String()
	}
	_, err := io.WriteString(w, strings.Join(texts, "---\n"))
	return err
}

// WriteDiff prints only the changes, as a unified diff.
func (r Result) WriteDiff(w io.Writer) error {
	for _, o := range r.Objects {
		name := prose.Printable(o.name)
		diff := difflib.UnifiedDiff{
			A: slices.Collect(strings.Lines(o.before)), FromFile: name,
			B: slices.Collect(strings.Lines(o.String())), ToFile: name,
			Context: 3,
		}
		if err := difflib.WriteUnifiedDiff(w, diff); err != nil {
			return err
		}
	}
	return nil
}

// WriteNotes prints the notes under the names of their workloads.
func (r Result) WriteNotes(w io.Writer) {
	const width = 96
	for i, n := range r.Notes {
		if i == 0 || r.Notes[i-1].Workload != n.Workload {
			fmt.Fprintln(w, prose.Printable(n.Workload))
		}
		fmt.Fprintln(w, "  - "+strings.Join(prose.Wrap(prose.Sentence(n.Text), width, width), "\n    "))
	}
}
