package doctor

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/status/prose"
)

const lineWidth = 100

// WriteText writes the report for a person to read.
func (r Report) WriteText(w io.Writer) error {
	var b strings.Builder
	heading := ""
	for _, f := range r.Findings {
		next := f.Object
		if f.Origin != "" {
			next += " (" + f.Origin + ")"
		}
		if next != heading {
			heading = next
			fmt.Fprintf(&b, "%s\n\n", prose.Printable(heading))
		}
		wrap(&b, fmt.Sprintf("  %s [%s] ", f.Severity, f.ID), "    ", f.Problem)
		wrap(&b, "    Effect: ", "            ", f.Consequence)
		wrap(&b, "    Fix:    ", "            ", f.Fix)
		for line := range strings.Lines(f.Snippet) {
			fmt.Fprintf(&b, "              %s\n", prose.Printable(strings.TrimSuffix(line, "\n")))
		}
		b.WriteString("\n")
	}
	if len(r.Unchecked) > 0 {
		b.WriteString("Not checked\n\n")
		for _, u := range r.Unchecked {
			wrap(&b, "  - ", "    ", strings.TrimPrefix(u.Object+": "+u.What+": "+u.Reason, ": "))
		}
		b.WriteString("\n")
	}
	b.WriteString(r.summary() + "\n")
	_, err := io.WriteString(w, b.String())
	return err
}

func (r Report) summary() string {
	end := "."
	if len(r.Unchecked) > 0 {
		end = "; " + prose.Count(len(r.Unchecked), "thing") + " not checked."
	}
	if len(r.Examined) == 0 {
		return "Found no ScaledObject or ScaledJob that scales on Sidekiq, Celery or RabbitMQ" + end
	}
	examined := "Examined " + prose.Count(len(r.Examined), "workload")
	if len(r.Findings)+len(r.Unchecked) == 0 {
		return examined + ": nothing to fix."
	}
	return fmt.Sprintf("%s: %s, %s, %s%s", examined, prose.Count(r.Count(Error), "error"),
		prose.Count(r.Count(Warning)-r.Count(Error), "warning"), prose.Count(r.Count(Note)-r.Count(Warning), "note"), end)
}

func wrap(b *strings.Builder, first, rest, text string) {
	for _, line := range prose.Wrap(strings.ReplaceAll(text, "\n", " "), lineWidth-len(first), lineWidth-len(rest)) {
		b.WriteString(first + line + "\n")
		first = rest
	}
}

// secs writes a duration the way that manifests give it.
func secs(d time.Duration) string { return fmt.Sprintf("%.0fs", d.Seconds()) }
