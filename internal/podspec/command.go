package podspec

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A command is a container's or a hook's command line, read as far as one can
// without running it. A variable whose value the manifest does not show stays as it was written.
type command struct {
	// calls are the programs that it starts: one, unless it is a script.
	calls []call
	// behindShell means that a shell stays in front of them, and may not pass SIGTERM on.
	behindShell bool
	// argv is the whole of it, with any launchers in front of a shell.
	argv []string
	env  variables
}

// A call is one program with its arguments, after any launchers such as `bundle exec` or `tini --`.
type call struct {
	words  []string
	inLoop bool
}

// variables are those whose value the manifest shows. One that is set to something unseen is empty.
type variables map[string]string

// kubernetesVariable is what the kubelet fills in before any shell starts.
var kubernetesVariable = regexp.MustCompile(`\$\(\w+\)`)

func parseCommand(argv []string, env []corev1.EnvVar) command {
	c := command{env: variables{}}
	for _, v := range env {
		c.env[v.Name] = c.env.expand(v.Value)
	}
	argv = slices.Clone(argv)
	for i, arg := range argv {
		argv[i] = c.env.expand(arg)
	}
	c.argv = argv
	if s, ok := findScript(argv); ok {
		c.calls, c.behindShell = s.read(c.env)
	} else {
		c.calls = []call{newCall(argv)}
	}
	return c
}

func (v variables) expand(text string) string {
	return kubernetesVariable.ReplaceAllStringFunc(text, func(ref string) string {
		if value := v[strings.Trim(ref, "$()")]; value != "" {
			return value
		}
		return ref
	})
}

// newCall splits arguments at spaces too, since a launcher such as `su -c` takes a whole command as one.
func newCall(argv []string) call {
	return call{words: strings.Fields(strings.Join(argv, " "))}
}

// housekeeping are programs that may be given a worker's name, and do not start it.
var housekeeping = []string{
	"[", "cat", "cd", "chmod", "chown", "cp", "echo", "export", "gem", "grep", "ln", "ls", "mkdir",
	"pgrep", "pip", "pip3", "pkill", "printf", "rm", "tail", "test", "touch", "which",
}

// argsOf returns what follows the last mention of one of the programs. Launchers
// are many, and a team's own is as likely as any, so whatever comes before is passed over.
func (c call) argsOf(programs ...string) (args []string, found bool) {
	if !c.startsAProgram() {
		return nil, false
	}
	isProgram := func(word string) bool { return slices.Contains(programs, programName(word)) }
	for i, word := range slices.Backward(c.words) {
		if !isProgram(word) {
			continue
		}
		// In `sidekiq -q sidekiq` the second is a value.
		followsProgram := slices.ContainsFunc(c.words[:i], isProgram) || slices.ContainsFunc(c.words[:i], isWorkerProgram)
		isValue := followsProgram && takesValue(c.words[i-1])
		if !isValue {
			return c.words[i+1:], true
		}
	}
	return nil, false
}

// workerPrograms start the job systems that busyhold knows.
var workerPrograms = slices.Concat(sidekiqPrograms, celeryPrograms)

func isWorkerProgram(word string) bool { return slices.Contains(workerPrograms, programName(word)) }

// flagsOf returns a launcher's own flags, which end where the next program is named.
func (c call) flagsOf(launcher string) (flags []string, found bool) {
	args, found := c.argsOf(launcher)
	if end := slices.IndexFunc(args, func(arg string) bool { return !isFlag(arg) }); end >= 0 {
		return args[:end], true
	}
	return args, found
}

// startsAProgram is also false of arguments for the image's entrypoint.
func (c call) startsAProgram() bool {
	return len(c.words) > 0 && !isFlag(c.words[0]) && !slices.Contains(housekeeping, programName(c.words[0]))
}

// programName is empty for a setting, such as --workdir=/srv/celery.
func programName(word string) string {
	if strings.Contains(word, "=") {
		return ""
	}
	return path.Base(word)
}

// takesValue is true of a flag that the next word may belong to. After python -m and su -c comes a program.
func takesValue(word string) bool {
	return isFlag(word) && word != "-m" && word != "-c" && !strings.Contains(word, "=")
}

func isFlag(word string) bool { return strings.HasPrefix(word, "-") && word != "--" }

// isSpelledOut is false of a word that a variable or another command will fill in.
func isSpelledOut(word string) bool { return !strings.ContainsAny(word, "$`") }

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

// count reads a number of processes or threads, and is 0 for anything else.
func count(text string) int {
	n, err := strconv.ParseUint(text, 10, 24)
	if err != nil {
		return 0
	}
	return int(n)
}
