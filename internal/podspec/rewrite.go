package podspec

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"
)

// The functions here take a container's command and args as one list. Each
// returns a copy that differs in as little as it can, or false if it finds no safe place for the change.

// WithTimeout sets sidekiq -t. With forEntrypoint, argv is the arguments of a Sidekiq that the image starts.
func WithTimeout(argv []string, timeout time.Duration, forEntrypoint bool) ([]string, bool) {
	o := newTimeOption("-t", "--timeout", timeout)
	if forEntrypoint {
		return o.setIn(argv, 0), true
	}
	return o.setFor(argv, sidekiqCommandLine.programs)
}

// WithDrainTimeout sets the --timeout of busyhold drain.
func WithDrainTimeout(argv []string, timeout time.Duration) ([]string, bool) {
	return newTimeOption("--timeout", "--timeout", timeout).setFor(argv, []string{"busyhold"})
}

// WithExec has a script's last command replace the shell, so that SIGTERM reaches it.
func WithExec(argv []string) ([]string, bool) {
	at, file := parseScriptIn(argv)
	if file == nil || len(file.Stmts) == 0 {
		return nil, false
	}
	last := file.Stmts[len(file.Stmts)-1]
	if chain, ok := last.Cmd.(*syntax.BinaryCmd); ok && chain.Op == syntax.AndStmt && !last.Background {
		last = chain.Y
	}
	final, ok := last.Cmd.(*syntax.CallExpr)
	if !ok || last.Background || last.Negated || len(final.Args) == 0 {
		return nil, false
	}
	_, _, scriptShowsWorker := findWorker(parseCommand(argv, nil))
	_, _, finalIsWorker := findWorker(command{calls: []call{newCall(wordsOf(argv[at], final))}})
	if scriptShowsWorker != finalIsWorker || !isProgramIn(file, final.Args[0].Lit()) {
		return nil, false
	}
	start := final.Args[0].Pos().Offset()
	return splice(argv, at, start, start, "exec "), true
}

// isProgramIn is false of what exec cannot start: a word of the shell's own, or one of the script's functions.
func isProgramIn(file *syntax.File, name string) bool {
	isFunction := slices.ContainsFunc(file.Stmts, func(s *syntax.Stmt) bool {
		f, ok := s.Cmd.(*syntax.FuncDecl)
		return ok && f.Name.Value == name
	})
	return !isFunction && !slices.Contains([]string{"", ".", ":", "command", "eval", "exit", "sleep", "source", "tail", "wait"}, name)
}

type timeOption struct{ short, long, value string }

func newTimeOption(short, long string, d time.Duration) timeOption {
	return timeOption{short, long, strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10)}
}

func (o timeOption) setFor(argv, programs []string) ([]string, bool) {
	at, file := parseScriptIn(argv)
	if file == nil {
		start := argumentsStart(argv, programs)
		return o.setIn(argv, start), start > 0
	}
	var edited []string
	syntax.Walk(file, func(node syntax.Node) bool {
		if c, ok := node.(*syntax.CallExpr); ok {
			if start := argumentsStart(wordsOf(argv[at], c), programs); start > 0 {
				edited = o.setInCall(argv, at, c, start) // the last such call wins, as it does when it is read
			}
		}
		return true
	})
	return edited, edited != nil
}

// argumentsStart returns the index after the program's name, or 0 if that is not a word of its own.
func argumentsStart(words, programs []string) int {
	if args, found := (call{words: words}).argsOf(programs...); found {
		return len(words) - len(args)
	}
	return 0
}

// setIn changes the option's last mention among the words from start on, or adds it at the end.
func (o timeOption) setIn(words []string, start int) []string {
	words = slices.Clone(words)
	for i := len(words) - 1; i >= start; i-- {
		switch word := words[i]; {
		case (word == o.short || word == o.long) && i+1 < len(words):
			words[i+1] = o.value
		case strings.HasPrefix(word, o.long+"="):
			words[i] = o.long + "=" + o.value
		case strings.HasPrefix(word, o.short):
			words[i] = o.short + o.value
		default:
			continue
		}
		return words
	}
	return append(words, o.short, o.value)
}

func (o timeOption) setInCall(argv []string, at int, c *syntax.CallExpr, start int) []string {
	before := wordsOf(argv[at], c)
	after := o.setIn(before, start)
	for i, word := range c.Args {
		if after[i] != before[i] {
			return splice(argv, at, word.Pos().Offset(), word.End().Offset(), after[i])
		}
	}
	end := c.Args[len(c.Args)-1].End().Offset()
	return splice(argv, at, end, end, strings.Join(slices.Insert(after[len(before):], 0, ""), " "))
}

// parseScriptIn returns the index of the script in argv, and nil if there is none that it can read.
func parseScriptIn(argv []string) (at int, file *syntax.File) {
	s, found := findScript(argv)
	if !found || len(s.text) > maxScript {
		return 0, nil
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(s.text), "")
	if err != nil {
		return 0, nil
	}
	return slices.Index(argv, s.text), file
}

func wordsOf(text string, c *syntax.CallExpr) (words []string) {
	for _, word := range c.Args {
		words = append(words, script{text: text}.expand(word.Parts, nil))
	}
	return words
}

func splice(argv []string, at int, from, to uint, text string) []string {
	argv = slices.Clone(argv)
	argv[at] = argv[at][:from] + text + argv[at][to:]
	return argv
}
