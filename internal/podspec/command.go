package podspec

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A command is a container's or a hook's command line, read as far as one can
// without running it.
type command struct {
	// words include those of a script, with known variables filled in. The
	// shell's ; && || | and line ends are each a ";".
	words []string
	// script is what `sh -c` is given, without its comments.
	script string
}

var (
	shells     = []string{"sh", "ash", "dash", "bash", "zsh"}
	scriptFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	comment    = regexp.MustCompile(`(?m)(^|\s)#.*$`)
	variable   = regexp.MustCompile(`\$(?:\((\w+)\)|\{(\w+)(?::?-([^}]*))?\}|(\w+))`)
	splitter   = strings.NewReplacer("\\\n", " ", "\n", " ; ", ";", " ; ", "&", " ; ", "|", " ; ", `"`, "", "'", "")
	// passesSignals matches exec or trap as a command, by which a script lets SIGTERM
	// reach the worker. It does not match `bundle exec`, nor an exec that only redirects.
	passesSignals = regexp.MustCompile(`(?:^|[;&|\n({]|\b(?:then|else|do)\s)\s*(?:\w+=\S*\s+)*(?:trap\s|exec\s+[^\s<>&\d])`)
)

func parseCommand(argv []string, env []corev1.EnvVar) command {
	c := command{script: shellScript(argv)}
	for _, arg := range argv {
		arg = variable.ReplaceAllStringFunc(comment.ReplaceAllString(arg, ""), func(ref string) string { return expand(ref, env) })
		c.words = append(c.words, strings.Fields(splitter.Replace(arg))...)
	}
	return c
}

// shellScript returns the script of `sh -c SCRIPT`, wherever that stands in argv.
func shellScript(argv []string) string {
	var sawShell, sawFlag bool
	for _, arg := range argv {
		switch {
		case !sawShell:
			sawShell = slices.Contains(shells, path.Base(arg))
		case !sawFlag:
			sawFlag = scriptFlag.MatchString(arg)
		case !strings.HasPrefix(arg, "-"):
			return strings.ReplaceAll(comment.ReplaceAllString(arg, ""), "\\\n", " ")
		}
	}
	return ""
}

// expand replaces $NAME, $(NAME) or ${NAME:-fallback}, if the manifest shows its value.
func expand(ref string, env []corev1.EnvVar) string {
	m := variable.FindStringSubmatch(ref)
	name, fallback := m[1]+m[2]+m[4], m[3]
	for _, v := range slices.Backward(env) {
		if v.Name == name {
			return cmp.Or(v.Value, ref)
		}
	}
	return cmp.Or(fallback, ref)
}

func (c command) behindShell() bool { return c.script != "" && !passesSignals.MatchString(c.script) }

// argsOf returns what follows the last mention of one of the programs.
func (c command) argsOf(programs ...string) (args []string, found bool) {
	isProgram := func(word string) bool { return slices.Contains(programs, path.Base(word)) }
	for i, word := range slices.Backward(c.words) {
		// In `sidekiq -q sidekiq` the second is a value.
		isValue := i > 1 && strings.HasPrefix(c.words[i-1], "-") && slices.ContainsFunc(c.words[:i], isProgram)
		if isProgram(word) && !isValue {
			args = c.words[i+1:]
			if end := slices.Index(args, ";"); end >= 0 {
				args = args[:end]
			}
			return args, true
		}
	}
	return nil, false
}

func (c command) sidekiqArgs() ([]string, bool) { return c.argsOf("sidekiq", "sidekiqswarm") }

// options returns each value given as -t 5, -t5, --timeout 5 or --timeout=5.
func options(args []string, short, long string) (values []string) {
	for i, arg := range args {
		if (arg == short || arg == long) && i+1 < len(args) {
			values = append(values, args[i+1])
		} else if rest, ok := strings.CutPrefix(arg, long+"="); ok {
			values = append(values, rest)
		} else if rest, ok := strings.CutPrefix(arg, short); ok && short != "" {
			values = append(values, rest)
		}
	}
	return values
}

// option returns the value that wins, which is the last.
func option(args []string, short, long string) (value string, found bool) {
	values := options(args, short, long)
	if len(values) == 0 {
		return "", false
	}
	return values[len(values)-1], true
}
