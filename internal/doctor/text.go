package doctor

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"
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
			fmt.Fprintf(&b, "%s\n\n", printable(heading))
		}
		wrap(&b, fmt.Sprintf("  %s [%s] ", f.Severity, f.ID), "    ", f.Problem)
		wrap(&b, "    Effect: ", "            ", f.Consequence)
		wrap(&b, "    Fix:    ", "            ", f.Fix)
		for line := range strings.Lines(f.Snippet) {
			fmt.Fprintf(&b, "              %s\n", printable(strings.TrimSuffix(line, "\n")))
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
	if len(r.Examined) == 0 {
		return "Found no ScaledObject or ScaledJob that scales on Sidekiq or RabbitMQ."
	}
	examined := "Examined " + count(len(r.Examined), "workload")
	if len(r.Findings) == 0 {
		return examined + ": nothing to fix."
	}
	return fmt.Sprintf("%s: %s, %s, %s.", examined, count(r.Count(Error), "error"),
		count(r.Count(Warning)-r.Count(Error), "warning"), count(r.Count(Note)-r.Count(Warning), "note"))
}

func wrap(b *strings.Builder, first, rest, text string) {
	line, empty := first, true
	for word := range strings.FieldsSeq(text) {
		if !empty && len(line)+len(word) > lineWidth {
			b.WriteString(strings.TrimRight(line, " ") + "\n")
			line = rest
		}
		line, empty = line+printable(word)+" ", false
	}
	b.WriteString(strings.TrimRight(line, " ") + "\n")
}

// printable keeps what a manifest holds from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// secs writes a duration the way that manifests give it.
func secs(d time.Duration) string { return fmt.Sprintf("%.0fs", d.Seconds()) }
