package trigger

import (
	"errors"
	"regexp"
	"regexp/syntax"
)

// noOnePass is an empty group that matches anywhere. Before a leading ^, it
// stops Go from building its "one-pass" matcher, which copies a character class
// for each repeat and so takes 7 MiB for \pL{900}.
const noOnePass = "()"

// pattern compiles the key's value between before and after. It is nil if the key is not set.
func (f *fields) pattern(name, before, after string) *regexp.Regexp {
	text := f.text(name)
	if text == "" {
		return nil
	}
	if len(text) > MaxPatternBytes {
		f.fail(name, "is longer than %d bytes", MaxPatternBytes)
		return nil
	}
	compiled, size, err := compile(before, text, after)
	if err != nil {
		reason := syntax.ErrInternalError
		if cause, ok := errors.AsType[*syntax.Error](err); ok {
			reason = cause.Code // the whole error would quote the value
		}
		f.fail(name, "is not a usable regular expression (%s); write .* for any text, and use excludePattern in place of a lookahead", reason)
	}
	f.patternBytes += size
	return compiled
}

// compile also estimates how many bytes the compiled pattern takes.
func compile(before, text, after string) (*regexp.Regexp, int, error) {
	// Parsed on its own first, or "a)|(b" would slip out of the anchors.
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, 0, err
	}
	const fixedBytes, bytesPerStep = 2048, 64
	n := steps(parsed)
	size := fixedBytes + n*bytesPerStep + treeBytes(parsed)
	if n > MaxPatternSteps || size > MaxCompiledBytes {
		return nil, 0, &syntax.Error{Code: syntax.ErrLarge}
	}
	compiled, err := regexp.Compile(noOnePass + before + text + after)
	return compiled, size, err
}

// steps estimates the instructions of the compiled pattern, in which each repeat is written out.
func steps(re *syntax.Regexp) int {
	n := 1
	if re.Op == syntax.OpLiteral {
		n = len(re.Rune)
	}
	for _, sub := range re.Sub {
		n += steps(sub)
	}
	return n * max(1, re.Min, re.Max)
}

// treeBytes is the size of the parsed pattern, whose literals and character classes the compiled one keeps.
func treeBytes(re *syntax.Regexp) int {
	const bytesPerNode, bytesPerRune = 112, 4
	n := bytesPerNode + cap(re.Rune)*bytesPerRune
	for _, sub := range re.Sub {
		n += treeBytes(sub)
	}
	return n
}
