// Package prose formats numbers, durations and lists for people, and escapes
// control characters in text that is bound for a terminal.
package prose

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Count gives a number with its noun: 1 pod, 2 pods.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

// Span gives a duration in its two largest units.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	both := func(large, small time.Duration, largeUnit, smallUnit string) string {
		if rest := d % large / small; rest > 0 {
			return fmt.Sprintf("%d%s%d%s", d/large, largeUnit, rest, smallUnit)
		}
		return fmt.Sprintf("%d%s", d/large, largeUnit)
	}
	switch {
	case d >= day:
		return both(day, time.Hour, "d", "h")
	case d >= time.Hour:
		return both(time.Hour, time.Minute, "h", "m")
	case d >= time.Minute:
		return both(time.Minute, time.Second, "m", "s")
	case d >= time.Second:
		return fmt.Sprintf("%ds", d/time.Second)
	}
	return fmt.Sprintf("%dms", max(d, 0).Milliseconds())
}

// And lists all of the items: a, b and c.
func And[S ~string](items []S) string { return list(items, " and ") }

// Or lists alternatives: a, b or c.
func Or[S ~string](items []S) string { return list(items, " or ") }

func list[S ~string](items []S, beforeLast string) string {
	var b strings.Builder
	for i, item := range items {
		switch i {
		case 0:
		case len(items) - 1:
			b.WriteString(beforeLast)
		default:
			b.WriteString(", ")
		}
		b.WriteString(string(item))
	}
	return b.String()
}

// Some lists the first few names.
func Some(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// Sentence ends text with a full stop, unless it has an end already.
func Sentence(text string) string {
	if strings.HasSuffix(text, "?") {
		return text
	}
	return strings.TrimSuffix(text, ".") + "."
}
