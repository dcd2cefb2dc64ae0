package podspec

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxScript bounds the parser's work and depth. The scaler reads the command of every pod that it watches.
const maxScript = 16 << 10

var (
	shells     = []string{"sh", "ash", "dash", "bash", "zsh"}
	scriptFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
)

// A script is what `sh -c` is given.
type script struct {
	// shell is empty if it is the image's entrypoint, which the manifest does not show.
	shell, text string
}

// findScript finds `sh -c SCRIPT` wherever that stands in argv, or a script for the image's entrypoint.
func findScript(argv []string) (script, bool) {
	var shell string
	var sawFlag bool
	for _, arg := range argv {
		switch {
		case shell == "" && slices.Contains(shells, path.Base(arg)):
			shell = path.Base(arg)
		case shell == "":
		case !sawFlag:
			sawFlag = scriptFlag.MatchString(arg)
		case !strings.HasPrefix(arg, "-"):
			return script{shell, arg}, true
		}
	}
	if len(argv) == 2 && argv[0] == "-c" {
		argv = argv[1:]
	}
	if len(argv) == 1 && strings.Contains(argv[0], " ") {
		return script{text: argv[0]}, true
	}
	return script{}, false
}

// read returns the script's calls in the order written, whichever branch they are in.
func (s script) read(env variables) (calls []call, behindShell bool) {
	file, err := syntax.NewParser().Parse(strings.NewReader(s.text[:min(len(s.text), maxScript)]), "")
	if err != nil || len(s.text) > maxScript {
		return nil, false
	}
	env = maps.Clone(env)
	var endOfLoops uint
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.WhileClause, *syntax.ForClause:
			endOfLoops = max(endOfLoops, node.End().Offset())
		case *syntax.Assign:
			if node.Name != nil && !node.Naked {
				env[node.Name.Value] = ""
			}
		case *syntax.CallExpr:
			var argv []string
			for _, arg := range node.Args {
				argv = append(argv, s.expand(arg.Parts, env))
			}
			c := newCall(argv)
			c.inLoop = node.Pos().Offset() < endOfLoops
			calls = append(calls, c)
		}
		return true
	})
	return calls, s.shell != "" && !s.givesWay(file) && !slices.ContainsFunc(calls, passesSignals)
}

// givesWay reports whether the shell replaces itself with the script's only command. Not every sh does.
func (s script) givesWay(file *syntax.File) bool {
	if !slices.Contains([]string{"bash", "zsh"}, s.shell) || len(file.Stmts) != 1 {
		return false
	}
	only := file.Stmts[0]
	_, isCall := only.Cmd.(*syntax.CallExpr)
	return isCall && !only.Background && len(only.Redirs) == 0
}

// passesSignals is true of the commands by which a script lets SIGTERM reach the worker.
// An exec with no arguments only redirects.
func passesSignals(c call) bool {
	return len(c.words) > 1 && (c.words[0] == "exec" || c.words[0] == "trap")
}

// expand returns a word without its quotes, and with known variables filled in.
func (s script) expand(parts []syntax.WordPart, env variables) string {
	var word strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			word.WriteString(part.Value)
		case *syntax.SglQuoted:
			word.WriteString(part.Value)
		case *syntax.DblQuoted:
			word.WriteString(s.expand(part.Parts, env))
		case *syntax.ParamExp:
			word.WriteString(s.variable(part, env))
		default:
			word.WriteString(s.asWritten(part))
		}
	}
	return word.String()
}

// variable knows $NAME, ${NAME} and ${NAME:-fallback}.
func (s script) variable(ref *syntax.ParamExp, env variables) string {
	if ref.Param == nil {
		return s.asWritten(ref)
	}
	name, written := ref.Param.Value, s.asWritten(ref)
	value, isSet := env[name]
	isPlain := written == "$"+name || written == "${"+name+"}"
	hasFallback := ref.Exp != nil && (ref.Exp.Op == syntax.DefaultUnset || ref.Exp.Op == syntax.DefaultUnsetOrNull)
	switch {
	case value != "" && (isPlain || hasFallback):
		return value
	case !isSet && hasFallback && ref.Exp.Word != nil:
		return s.expand(ref.Exp.Word.Parts, env)
	}
	return written
}

// asWritten leaves out spaces, so that $(a command) stays one word.
func (s script) asWritten(node syntax.Node) string {
	return strings.Join(strings.Fields(s.text[node.Pos().Offset():node.End().Offset()]), "")
}
