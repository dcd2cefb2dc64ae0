package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/busyhold/busyhold/internal/jobsystem"
	"github.com/busyhold/busyhold/internal/trigger"
)

const (
	defaultSidekiqTimeout = 25 * time.Second
	// shortGrace is less than many a job takes.
	shortGrace = time.Minute
	// slack is for Sidekiq to push unfinished jobs back.
	slack = 5 * time.Second
)

// A worker is a container that runs jobs, and how it is stopped.
type worker struct {
	name    string
	command command
	grace   time.Duration

	sidekiq bool
	// timeout is sidekiq -t, or its default unless timeoutGiven.
	timeout                      time.Duration
	timeoutGiven, timeoutUnknown bool
	// concurrency is sidekiq -c, or 0.
	concurrency int
	// queues are those of sidekiq -q that the manifest spells out.
	queues []string

	// hooked is set for any preStop hook, and drains for ours. hookTakes is the
	// longest that the hook is known to run: 0 for a drain without --timeout.
	hooked, drains bool
	hookTakes      time.Duration
}

// envSource is the container in which KEDA looks up FromEnv keys, or nil.
func (e *exam) envSource() (container *corev1.Container, name string) {
	containers := e.pod.Spec.Containers
	name = cmp.Or(e.Spec.ScaleTargetRef.EnvSourceContainerName, e.Spec.EnvSourceContainerName, containers[0].Name)
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		return &containers[i], name
	}
	return nil, name
}

// workers are the containers that visibly run Sidekiq, or else the one that KEDA takes for the worker.
func (e *exam) workers() []worker {
	var workers []worker
	for _, c := range e.pod.Spec.Containers {
		if _, ok := commandOf(c).sidekiqArgs(); ok {
			workers = append(workers, e.newWorker(c, true))
		}
	}
	if len(workers) > 0 {
		return workers
	}
	c, _ := e.envSource()
	sidekiq := slices.ContainsFunc(e.triggers, func(t *queueTrigger) bool { return t.source == jobsystem.Sidekiq })
	return []worker{e.newWorker(*cmp.Or(c, &e.pod.Spec.Containers[0]), sidekiq)}
}

func commandOf(c corev1.Container) command {
	return parseCommand(slices.Concat(c.Command, c.Args), c.Env)
}

func (e *exam) grace() time.Duration {
	return seconds(ptr.Deref(e.pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
}

func (e *exam) newWorker(c corev1.Container, sidekiq bool) worker {
	w := worker{name: c.Name, command: commandOf(c), grace: e.grace(), sidekiq: sidekiq, timeout: defaultSidekiqTimeout}

	args, visible := w.command.sidekiqArgs()
	if !visible && sidekiq && len(c.Command) == 0 {
		args = w.command.words // for the image's entrypoint
	}
	if text, ok := option(args, "-t", "--timeout"); ok {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			w.timeout, w.timeoutGiven = seconds(n), true
		} else {
			w.timeoutUnknown = true
			e.skip("sidekiq -t in container "+c.Name, errors.New("its value is not a number that the manifest shows"))
		}
	}
	text, _ := option(args, "-c", "--concurrency")
	w.concurrency, _ = strconv.Atoi(text)
	for _, text := range options(args, "-q", "--queue") {
		// A weight may follow the name.
		if name, _, _ := strings.Cut(text, ","); name != "" && !strings.ContainsAny(text, "$`") && !slices.Contains(w.queues, name) {
			w.queues = append(w.queues, name)
		}
	}

	if c.Lifecycle != nil && c.Lifecycle.PreStop != nil {
		w.readHook(c.Lifecycle.PreStop, c.Env)
	}
	return w
}

func (w *worker) readHook(hook *corev1.LifecycleHandler, env []corev1.EnvVar) {
	w.hooked = true
	if hook.Sleep != nil {
		w.hookTakes = seconds(hook.Sleep.Seconds)
	}
	if hook.Exec == nil {
		return
	}
	cmd := parseCommand(hook.Exec.Command, env)
	if args, _ := cmd.argsOf("busyhold"); slices.Contains(args, "drain") {
		text, _ := option(args, "", "--timeout")
		w.drains = true
		w.hookTakes, _ = trigger.ParseDuration(text)
	} else if args, _ := cmd.argsOf("sleep"); len(args) > 0 {
		w.hookTakes, _ = trigger.ParseDuration(args[0])
	}
}

// seconds caps a number from a manifest, so that sums of durations cannot overflow.
func seconds(n int64) time.Duration { return time.Duration(min(n, 1<<31)) * time.Second }

// allowance is the longest that a running job has once its pod is told to stop.
func (w worker) allowance() time.Duration {
	if w.sidekiq && w.timeoutGiven && !w.hooked {
		return min(w.grace, w.timeout)
	}
	if w.sidekiq && w.timeoutGiven && w.hookTakes > 0 {
		return min(w.grace, w.hookTakes+w.timeout)
	}
	return w.grace
}

// limits names the settings behind the allowance.
func (w worker) limits() string {
	if w.sidekiq {
		return "terminationGracePeriodSeconds and sidekiq -t"
	}
	return "terminationGracePeriodSeconds"
}

func (e *exam) checkWorker() {
	for _, w := range e.workers() {
		e.checkShell(w)
		e.checkLeastBusy(w)
		e.checkProtectAfter(w)
		e.checkWorkerQueues(w)
		if w.sidekiq && !w.timeoutUnknown {
			e.checkSidekiqTimeout(w)
		}
	}
}

func (e *exam) checkShell(w worker) {
	if !w.command.behindShell() {
		return
	}
	consequence := "The shell may keep SIGTERM to itself. The worker then takes jobs until SIGKILL, which cuts them off."
	if w.drains {
		consequence = "The shell may keep SIGTERM to itself. The drained pod then stays for the rest of its grace period, " +
			"and a job that outlasts the drain is killed instead of pushed back."
	}
	e.add(Finding{
		ID: shellWrapper, Severity: Warning,
		Problem:     fmt.Sprintf("Container %s starts its worker behind `sh -c`.", w.name),
		Consequence: consequence,
		Fix:         "Put exec before the script's last command, or give the command as a list with no shell.",
	})
}

func (e *exam) checkLeastBusy(w worker) {
	leastBusy := slices.ContainsFunc(e.triggers, func(t *queueTrigger) bool { return t.settings.ScaleIn == trigger.LeastBusy })
	if !leastBusy || e.isJob() || w.allowance() > shortGrace {
		return
	}
	e.add(Finding{
		ID: unprotectedJobs, Severity: Warning,
		Problem:     fmt.Sprintf("scaleIn is least-busy, and container %s gives a job only %s to finish.", w.name, secs(w.allowance())),
		Consequence: "least-busy removes busy pods, so scale-in interrupts any job that needs longer.",
		Fix:         fmt.Sprintf("Raise %s above your longest job, or remove scaleIn and set protectAfter.", w.limits()),
	})
}

// checkProtectAfter shares least-busy's ID: that is how the jobs below protectAfter are treated.
func (e *exam) checkProtectAfter(w worker) {
	for _, t := range e.triggers {
		if after := t.settings.ProtectAfter; after > w.allowance() && t.settings.ScaleIn != trigger.LeastBusy && !e.isJob() {
			e.add(Finding{
				ID: unprotectedJobs, Severity: Warning,
				Problem:     fmt.Sprintf("%s: protectAfter is %s, and container %s gives a job only %s to finish.", t.label, secs(after), w.name, secs(w.allowance())),
				Consequence: "A job younger than protectAfter does not keep its pod, so scale-in interrupts one that needs longer.",
				Fix:         fmt.Sprintf("Lower protectAfter to %s, or raise %s.", secs(w.allowance()), w.limits()),
			})
		}
	}
}

func (e *exam) checkSidekiqTimeout(w worker) {
	const lost = "SIGKILL comes before Sidekiq has pushed its unfinished jobs back to Redis, and they are lost."
	timeout := fmt.Sprintf("sidekiq -t (%s)", secs(w.timeout))
	if !w.timeoutGiven {
		timeout = fmt.Sprintf("sidekiq -t (%s by default)", secs(w.timeout))
	}
	if w.hookTakes > 0 {
		timeout += fmt.Sprintf(" plus the preStop hook (%s)", secs(w.hookTakes))
	}
	needed := w.hookTakes + w.timeout

	switch {
	case needed >= w.grace:
		e.add(Finding{
			ID: sidekiqTimeout, Severity: Error,
			Problem:     fmt.Sprintf("In container %s, %s is not below the grace period (%s).", w.name, timeout, secs(w.grace)),
			Consequence: lost,
			Fix:         fmt.Sprintf("Set terminationGracePeriodSeconds to %.0f or more.", (needed + slack).Seconds()),
		})
	case w.drains && w.hookTakes == 0:
		e.add(Finding{
			ID: drainTimeout, Severity: Warning,
			Problem:     fmt.Sprintf("In container %s, busyhold drain has no --timeout that it can read.", w.name),
			Consequence: "A long job lets the hook use up the grace period. " + lost,
			Fix:         fmt.Sprintf("Give the hook --timeout %.0f.", max(w.grace-w.timeout-slack, time.Second).Seconds()),
		})
	case !w.hooked && w.grace > 2*w.timeout+shortGrace:
		e.add(Finding{
			ID: unusedGrace, Severity: Note,
			Problem:     fmt.Sprintf("In container %s, %s is far below the grace period (%s).", w.name, timeout, secs(w.grace)),
			Consequence: "Sidekiq interrupts its jobs when -t is up, however much of the grace period is left.",
			Fix:         fmt.Sprintf("Start Sidekiq with -t %.0f, unless its config file or the image sets that already.", (w.grace - slack).Seconds()),
		})
	}
}
