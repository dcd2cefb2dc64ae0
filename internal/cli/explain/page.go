package explain

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/busyhold/busyhold/internal/status/prose"
)

const (
	maxWidth = 100
	// maxRows and maxCell keep a pattern's thousand queues, or one long name, from drowning the rest.
	maxRows, maxCell = 30, 63
	labelWidth       = 12
)

// A Screen is where text goes. Its zero value is a file or a pipe.
type Screen struct {
	Width, Height int
	Color         bool
}

// ScreenOf measures w, if it is a terminal that can be redrawn.
func ScreenOf(w io.Writer) Screen {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return Screen{}
	}
	width, height, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return Screen{}
	}
	return Screen{Width: width, Height: height, Color: os.Getenv("NO_COLOR") == ""}
}

// A style is the parameter of an SGR escape sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	dim    style = "2"
	green  style = "32"
	yellow style = "33"
)

// A page collects lines. Every method that takes text makes it printable, so
// that the only escape sequences on a page are its own.
type page struct {
	Screen
	showHistory bool
	lines       []string
}

func (p *page) width() int { return min(cmp.Or(p.Width, maxWidth), maxWidth) }

func (p *page) paint(s style, text string) string {
	if !p.Color || s == plain {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// blankLine leaves one empty line between blocks.
func (p *page) blankLine() {
	if n := len(p.lines); n > 0 && p.lines[n-1] != "" {
		p.lines = append(p.lines, "")
	}
}

func (p *page) paragraph(s style, text string) { p.hanging("", s, text) }

func (p *page) field(label string, s style, text string) {
	p.hanging(fmt.Sprintf("%-*s", labelWidth, label), s, text)
}

// hanging wraps text to the right of a label.
func (p *page) hanging(label string, s style, text string) {
	indent, room := strings.Repeat(" ", len(label)), p.width()-len(label)
	if label != "" {
		label = p.paint(dim, label)
	}
	for _, line := range prose.Wrap(text, room, room) {
		p.lines = append(p.lines, label+p.paint(s, line))
		label = indent
	}
}

type alignment bool

const left, right alignment = false, true

type column struct {
	title string
	align alignment
}

type row struct {
	cells []string
	style style
}

// table is written by hand because text/tabwriter aligns all columns alike,
// and takes every character to be one cell wide.
func (p *page) table(columns []column, body []row) {
	if len(body) == 0 {
		return
	}
	rows := []row{{style: dim}}
	for _, c := range columns {
		rows[0].cells = append(rows[0].cells, c.title)
	}
	rows = append(rows, body[:min(len(body), maxRows)]...)

	widths := make([]int, len(columns))
	for i := range rows {
		rows[i].cells = slices.Clone(rows[i].cells)
		for j, text := range rows[i].cells {
			if text = prose.Printable(text); j == 0 {
				text = shorten(text, maxCell)
			}
			rows[i].cells[j], widths[j] = text, max(widths[j], prose.Cells(text))
		}
	}

	p.blankLine()
	for _, r := range rows {
		for j, text := range r.cells {
			padding := strings.Repeat(" ", widths[j]-prose.Cells(text))
			if r.cells[j] = text + padding; columns[j].align == right {
				r.cells[j] = padding + text
			}
		}
		p.lines = append(p.lines, p.paint(r.style, strings.TrimRight(strings.Join(r.cells, "  "), " ")))
	}
	if more := len(body) - maxRows; more > 0 {
		p.paragraph(dim, fmt.Sprintf("and %d more, which -o json lists", more))
	}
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
