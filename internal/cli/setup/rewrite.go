package setup

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"mvdan.cc/sh/v3/syntax"

	"github.com/busyhold/busyhold/internal/podspec"
)

// The functions here take a container's command and args as one list. Each
// returns a copy that differs in as little as it can, or false if it finds no safe place for the change.

// withTimeout sets sidekiq -t. With forEntrypoint, argv is the arguments of a Sidekiq that the image starts.
func withTimeout(argv []string, timeout time.Duration, forEntrypoint bool) ([]string, bool) {
	o := timeOption{"-t", "--timeout", strconv.Itoa(seconds(timeout))}
	if forEntrypoint {
		return o.setIn(argv, 0), true
	}
	argv, ok := o.setFor(argv, "sidekiq", "sidekiqswarm")
	w := workerOf(argv)
	return argv, ok && w.TimeoutGiven && w.Timeout >= timeout
}

// withDrainTimeout sets the --timeout of busyhold drain.
func withDrainTimeout(argv []string, timeout time.Duration) ([]string, bool) {
	return timeOption{"--timeout", "--timeout", strconv.Itoa(seconds(timeout))}.setFor(argv, "busyhold")
}

// withExec has a script's last command replace the shell, so that SIGTERM reaches it.
func withExec(argv []string) ([]string, bool) {
	_, at, file := podspec.FindScript(argv)
	if file == nil {
		return nil, false
	}
	final := podspec.FinalCall(file)
	if final == nil || workerOf(argv).Visible != workerOf(wordsOf(argv[at], final)).Visible || !isProgramIn(file, final.Args[0].Lit()) {
		return nil, false
	}
	start := final.Args[0].Pos().Offset()
	return splice(argv, at, start, start, "exec "), true
}

func workerOf(argv []string) podspec.Worker {
	return podspec.Read(&corev1.PodSpec{Containers: []corev1.Container{{Command: argv}}}).Workers("", "")[0]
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

func (o timeOption) setFor(argv []string, programs ...string) ([]string, bool) {
	_, at, file := podspec.FindScript(argv)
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
	return 1 + slices.IndexFunc(words, func(word string) bool { return slices.Contains(programs, path.Base(word)) })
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

func wordsOf(text string, c *syntax.CallExpr) (words []string) {
	for _, word := range c.Args {
		words = append(words, text[word.Pos().Offset():word.End().Offset()])
	}
	return words
}

func splice(argv []string, at int, from, to uint, text string) []string {
	argv = slices.Clone(argv)
	argv[at] = argv[at][:from] + text + argv[at][to:]
	return argv
}
