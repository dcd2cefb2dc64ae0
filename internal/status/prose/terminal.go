package prose

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"golang.org/x/text/width"
)

// Printable escapes control and invisible characters, as Go would. Queue names,
// hostnames and errors come from outside, and could hold a terminal's commands.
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

// Cells is how wide a terminal draws printable text.
func Cells(text string) int {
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

// Bar draws a value as one step of a sparkline whose height is top. The lowest bar is for zero alone.
func Bar(value, top float64) rune {
	bars := []rune("▁▂▃▄▅▆▇█")
	if value <= 0 {
		return bars[0]
	}
	return bars[1+int(min(1, value/top)*float64(len(bars)-2))]
}

// Wrap makes text printable, and breaks it into lines that fit the room: first
// on the first line, and rest on the others. A longer word is left whole.
func Wrap(text string, first, rest int) []string {
	var lines []string
	line, room := "", first
	for word := range strings.FieldsSeq(Printable(text)) {
		if line != "" && Cells(line)+1+Cells(word) > room {
			lines, line, room = append(lines, line), "", rest
		}
		line = strings.TrimPrefix(line+" "+word, " ")
	}
	return append(lines, line)
}

// WriteJSON writes a value with nothing unprintable left unescaped. With no
// indent, it takes one line.
func WriteJSON(w io.Writer, value any, indent string) error {
	var encoded, safe strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// JSON escapes only ASCII's control characters, and terminals know more.
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsPrint(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, safe.String())
	return err
}
