package yamledit

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The library keeps comments and drops blank lines, so each of those travels as this comment.
const blankLine = "#yamledit:blank"

var blankLines = regexp.MustCompile(`(?m)^\n? *` + blankLine + `\n`)

// markBlankLines marks each key and item that has a blank line above it, or above its comments.
func markBlankLines(root *yaml.Node, text string) {
	lines := strings.Split(text, "\n")
	last := root // the latest node, in the order of the text
	var walk func(parent *yaml.Node)
	walk = func(parent *yaml.Node) {
		for i, n := range parent.Content {
			isValue := parent.Kind == yaml.MappingNode && i%2 == 1
			startsLine := i > 0 && !isValue && parent.Style != yaml.FlowStyle
			above := n.Line - 2
			if n.HeadComment != "" {
				above -= strings.Count(n.HeadComment, "\n") + 1
			}
			// After |+ a blank line is part of the value.
			if startsLine && above > 0 && above < len(lines) && strings.TrimSpace(lines[above]) == "" && !strings.HasSuffix(last.Value, "\n\n") {
				n.HeadComment = strings.TrimSpace(blankLine + "\n" + n.HeadComment)
			}
			last = n
			walk(n)
		}
	}
	walk(root)
}
