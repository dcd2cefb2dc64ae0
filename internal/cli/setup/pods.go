package setup

import (
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/cli/yamledit"
	"github.com/busyhold/busyhold/internal/podspec"
)

func (p *plan) podSpec() yamledit.Node { return p.workloadOut.Get("spec", "template", "spec") }

// container returns a container as it was read, and as it will be printed.
func (p *plan) container(name string) (corev1.Container, yamledit.Node) {
	i := slices.IndexFunc(p.pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == name })
	return p.pod.Spec.Containers[i], p.podSpec().Get("containers").Items()[i]
}

func (p *plan) writeVariables() {
	c, out := p.container(p.pod.EnvContainer().Name)
	for _, t := range p.triggers {
		for _, v := range t.Variables {
			out.Append("env", v.YAML())
			p.note("Container %s gets the variable %s, set to %s, for KEDA to pass to busyhold.", c.Name, v.Name, v.Holds)
		}
	}
}

func (p *plan) workers() []podspec.Worker { return p.pod.Workers(p.triggers[0].Source) }

// writeShutdown gives each worker the time to finish a job once its pod is told to stop. It shortens nothing.
func (p *plan) writeShutdown() error {
	for _, w := range p.workers() {
		p.passSignals(w)
		if w.System != podspec.Sidekiq || p.longestJob() == 0 {
			continue
		}
		if err := p.letSidekiqFinish(w); err != nil {
			return err
		}
	}
	return p.writeGrace()
}

// writeGrace goes by the commands and hooks as they are now.
func (p *plan) writeGrace() error {
	var shape workloadShape
	if err := yaml.Unmarshal([]byte(p.workloadOut.String()), &shape); err != nil {
		return err
	}
	workers := manifest.NewPod(p.scope, &shape.Spec.Template, p.pod.EnvContainer().Name).Workers(p.triggers[0].Source)
	grace := workers[0].Grace
	for _, w := range workers {
		grace = max(grace, neededGrace(w, p.longestJob()))
	}
	if grace > workers[0].Grace {
		p.podSpec().Set("terminationGracePeriodSeconds", seconds(grace), "initContainers", "containers")
	}
	return nil
}

// neededGrace is 0 if nothing calls for more than the pod has.
func neededGrace(w podspec.Worker, longestJob time.Duration) time.Duration {
	timesOut := w.Hook.Time + w.Timeout
	switch isSidekiq := w.System == podspec.Sidekiq; {
	case isSidekiq && (longestJob > 0 || timesOut >= w.Grace):
		return timesOut + podspec.RequeueTime
	case longestJob > 0:
		return w.Needs(longestJob)
	}
	return 0
}

func (p *plan) passSignals(w podspec.Worker) {
	if !w.BehindShell {
		return
	}
	_, out := p.container(w.Name)
	if argv, ok := withExec(commandLine(out)); ok {
		setCommandLine(out, argv)
		p.note("The script of container %s now ends with exec, so that SIGTERM reaches the worker.", w.Name)
	}
}

func (p *plan) letSidekiqFinish(w podspec.Worker) error {
	c, out := p.container(w.Name)
	// Where no time is given, jobs may have had all of the grace period until now.
	timeout := max(p.longestJob(), w.Grace-w.Hook.Time-podspec.RequeueTime)
	if w.Hook.Drains {
		if hasNoLimit := w.Hook.Unbounded && w.Hook.DrainTime == w.Grace; hasNoLimit || w.Hook.DrainTime < p.longestJob() {
			hook := out.Get("lifecycle", "preStop", "exec")
			if argv, ok := withDrainTimeout(commandLine(hook), max(p.longestJob(), timeout-w.Timeout)); ok {
				setCommandLine(hook, argv)
			}
		}
		return nil
	}
	if w.TimeoutGiven && w.Timeout >= p.longestJob() {
		return nil
	}

	argsAreSidekiqs := !w.Visible && len(c.Command) == 0 && (w.TimeoutGiven || len(w.Queues) > 0)
	argv, ok := withTimeout(commandLine(out), timeout, argsAreSidekiqs)
	if !ok {
		return p.addDrainHook(w)
	}
	setCommandLine(out, argv)
	if w.TimeoutUnknown {
		p.note("sidekiq -t in container %s came from a variable that cannot be seen, and is now %d.", w.Name, seconds(timeout))
	} else if !w.TimeoutGiven {
		p.note("sidekiq -t %d in container %s overrides any timeout in sidekiq.yml.", seconds(timeout), w.Name)
	}
	return nil
}

func (p *plan) addDrainHook(w podspec.Worker) error {
	const volume, folder = "busyhold-hooks", "/busyhold-hooks"
	problem := fmt.Sprintf("container %s does not show Sidekiq's command line, so -t cannot be set", w.Name)
	switch {
	case w.Hook.Present:
		return fmt.Errorf("%s, and the drain hook would replace its preStop hook; write its command into the manifest", problem)
	case p.opts.DrainImage == "":
		return fmt.Errorf("%s; for the drain hook instead, give busyhold's image with --drain-image", problem)
	}
	mount := func() yamledit.Map { return yamledit.With("name", volume).With("mountPath", folder) }
	pod := p.podSpec()
	if !slices.ContainsFunc(pod.Get("volumes").Items(), func(v yamledit.Node) bool { return v.Get("name").Text() == volume }) {
		pod.Append("volumes", yamledit.With("name", volume).With("emptyDir", yamledit.Map{}))
		pod.Append("initContainers", yamledit.With("name", "install-busyhold-drain").With("image", p.opts.DrainImage).
			With("args", []string{"drain", "--install", folder}).With("volumeMounts", []yamledit.Map{mount()}).
			With("securityContext", restricted()))
		p.allowEviction(volume)
	}
	_, out := p.container(w.Name)
	out.Append("volumeMounts", mount().With("readOnly", true))
	out.At("lifecycle", "preStop", "exec").Set("command", []string{folder + "/busyhold", "drain", "--timeout", fmt.Sprint(seconds(p.longestJob()))})
	p.note("Container %s gets the drain hook, since it does not show Sidekiq's command line.", w.Name)
	return nil
}

// restricted meets the strictest of the Pod Security Standards.
func restricted() yamledit.Map {
	return yamledit.With("allowPrivilegeEscalation", false).With("runAsNonRoot", true).
		With("capabilities", yamledit.With("drop", []string{"ALL"})).With("seccompProfile", yamledit.With("type", "RuntimeDefault"))
}

// allowEviction tells cluster-autoscaler that an emptyDir is no reason to keep the node.
func (p *plan) allowEviction(volume string) {
	const key = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	if others := p.pod.Annotations[key]; others != "" {
		volume = others + "," + volume
	}
	p.workloadOut.At("spec", "template", "metadata", "annotations").Set(key, volume)
}

func commandItems(container yamledit.Node) []yamledit.Node {
	return slices.Concat(container.Get("command").Items(), container.Get("args").Items())
}

// commandLine is the command and args of a container, or the command of a hook.
func commandLine(container yamledit.Node) (argv []string) {
	for _, item := range commandItems(container) {
		argv = append(argv, item.Text())
	}
	return argv
}

// setCommandLine takes a command line that is at least as long as the present one.
func setCommandLine(container yamledit.Node, argv []string) {
	items, last := commandItems(container), "command"
	if len(container.Get("args").Items()) > 0 {
		last = "args"
	}
	for i, arg := range argv {
		if i >= len(items) {
			container.Append(last, arg)
		} else if items[i].Text() != arg {
			items[i].Replace(arg)
		}
	}
}

func seconds(d time.Duration) int { return int(math.Ceil(d.Seconds())) }
