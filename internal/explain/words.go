package explain

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/width"
)

// Printable writes out, as Go would, whatever in text could steer a terminal
// or hide from a reader. Queue names, hostnames and errors are anyone's to choose.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// cells is how wide a terminal draws printable text.
func cells(text string) int {
	n := 0
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

// shorten cuts out the middle, since names tend to differ at their ends.
func shorten(text string, most int) string {
	runes := []rune(text)
	if len(runes) <= most {
		return text
	}
	half := (most - 1) / 2
	return string(runes[:half]) + "…" + string(runes[len(runes)-half:])
}

// span gives a duration in its two largest units.
func span(d time.Duration) string {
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

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

// some lists the first few names.
func some(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func sentence(text string) string {
	if strings.HasSuffix(text, "?") {
		return text
	}
	return strings.TrimSuffix(text, ".") + "."
}
