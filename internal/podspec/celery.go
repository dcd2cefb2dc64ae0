package podspec

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/busyhold/busyhold/internal/trigger"
)

// Celery is the [Worker.System] of `celery worker`.
const Celery trigger.SystemName = "celery"

// CeleryOptions are those of `celery worker` that only Celery has.
type CeleryOptions struct {
	// Pool is -P, such as solo or gevent.
	Pool string
	// ExcludedQueues are those of -X, which [Worker.Queues] leaves out.
	ExcludedQueues []string
	// FixedName is -n, if that is the same on every pod.
	FixedName          string
	PrefetchMultiplier int
	WithoutHeartbeat   bool
	// RunsBeat is -B: the worker is the scheduler too.
	RunsBeat bool
	// Abrupt is set if SIGTERM ends running tasks, which Celery would otherwise finish.
	Abrupt *AbruptStop
}

// An AbruptStop is a reason why SIGTERM ends running tasks, and its cure.
type AbruptStop struct{ Cause, Fix string }

var celeryPrograms = []string{"celery"}

var celeryCommandLine = commandLine{
	system:   Celery,
	programs: celeryPrograms,
	isWorker: func(args []string) bool { return celerySubcommand(args) == "worker" },
	read:     readCelery,
}

// celeryValueFlags may stand before the subcommand, and take the next word.
var celeryValueFlags = []string{"-A", "--app", "-b", "--broker", "--result-backend", "--loader", "--config", "--workdir"}

func celerySubcommand(args []string) string {
	for i, arg := range args {
		isValue := i > 0 && slices.Contains(celeryValueFlags, args[i-1])
		if !isValue && !isFlag(arg) && isSpelledOut(arg) {
			return arg
		}
	}
	return ""
}

func readCelery(w *Worker, args []string, cmd command) {
	// Celery takes any option that is not on its command line from a variable.
	value := func(short, long string) string {
		if text, ok := option(args, short, "--"+long); ok {
			return text
		}
		return cmd.env["CELERY_WORKER_"+strings.ToUpper(strings.ReplaceAll(long, "-", "_"))]
	}
	w.Celery = CeleryOptions{
		PrefetchMultiplier: count(value("", "prefetch-multiplier")),
		WithoutHeartbeat:   slices.Contains(args, "--without-heartbeat"),
		RunsBeat:           slices.Contains(args, "-B") || slices.Contains(args, "--beat"),
	}
	if pool := value("-P", "pool"); isSpelledOut(pool) {
		w.Celery.Pool = pool
	}
	if name := value("-n", "hostname"); isFixedName(name) {
		w.Celery.FixedName = name
	}
	w.Celery.Abrupt = abruptStop(cmd, w.Celery.Pool)

	w.Concurrency = count(value("-c", "concurrency"))
	if most, _, _ := strings.Cut(value("", "autoscale"), ","); most != "" {
		w.Concurrency = count(most)
	}
	if w.Celery.Pool == "solo" {
		w.Concurrency = 1
	}

	w.Celery.ExcludedQueues = strings.FieldsFunc(value("-X", "exclude-queues"), func(r rune) bool { return r == ',' })
	for name := range strings.SplitSeq(value("-Q", "queues"), ",") {
		if !slices.Contains(w.Celery.ExcludedQueues, name) {
			w.addQueue(name)
		}
	}
}

func abruptStop(cmd command, pool string) *AbruptStop {
	if cmd.env["REMAP_SIGTERM"] == "SIGQUIT" {
		return &AbruptStop{"REMAP_SIGTERM makes SIGTERM a cold shutdown", "remove REMAP_SIGTERM"}
	}
	if pool == "solo" {
		return &AbruptStop{"SIGTERM breaks into a task of the solo pool, in Celery 5.2", "replace the solo pool with --pool threads -c 1"}
	}
	if hasChildren := slices.Contains([]string{"", "prefork", "processes"}, pool); !hasChildren {
		return nil
	}
	const cause = " sends SIGTERM to the processes that run the tasks too"
	for _, c := range append([]call{newCall(cmd.argv)}, cmd.calls...) {
		flags, found := c.flagsOf("dumb-init")
		singleChild := slices.Contains(flags, "-c") || slices.Contains(flags, "--single-child") || cmd.env["DUMB_INIT_SETSID"] == "0"
		if found && !singleChild {
			return &AbruptStop{"dumb-init" + cause, "give dumb-init --single-child"}
		}
		if flags, _ := c.flagsOf("tini"); slices.Contains(flags, "-g") {
			return &AbruptStop{"tini -g" + cause, "remove -g from tini"}
		}
	}
	return nil
}

// isFixedName knows that Celery puts the host's name in place of %h or %n, and after a final @.
func isFixedName(name string) bool {
	hasHost := strings.Contains(name, "%h") || strings.Contains(name, "%n") || strings.HasSuffix(name, "@")
	return name != "" && isSpelledOut(name) && !hasHost
}

var onlyAVariable = regexp.MustCompile(`^\$[({]?(\w+)[)}]?$`)

// CeleryBroker returns the container's `celery -b`: the name of a variable if that is
// all of it, or else the text as written. It is no part of [Worker], which the scaler keeps.
func CeleryBroker(c corev1.Container) (variable string, written trigger.Secret) {
	_, args, _ := findWorker(parseCommand(slices.Concat(c.Command, c.Args), nil))
	text, _ := option(args, "-b", "--broker")
	if m := onlyAVariable.FindStringSubmatch(text); m != nil {
		return m[1], trigger.Secret{}
	}
	return "", trigger.NewSecret(text)
}
