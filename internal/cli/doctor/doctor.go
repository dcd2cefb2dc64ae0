// Package doctor finds what in a setup can still interrupt a job, waste pods
// or keep scaling from working, in manifests or in a live namespace.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/trigger"
)

// Options choose what to examine and to report.
type Options struct {
	// Name picks one ScaledObject or ScaledJob.
	Name string
	// Ignore lists checks whose findings are dropped.
	Ignore []ID
	// Status, if set, adds the checks that need the running scaler's status.
	Status StatusFunc
}

// Examine checks the ScaledObjects and ScaledJobs in a store. It fails only if
// it cannot read those. Anything else that it cannot read is reported as unchecked.
func Examine(ctx context.Context, store manifest.Store, opts Options) (Report, error) {
	report := Report{Examined: []string{}, Findings: []Finding{}, Unchecked: []Unchecked{}}
	subjects, err := findSubjects(ctx, store, opts.Name, &report)
	if err != nil {
		return Report{}, err
	}
	fetch := opts.Status.cached()
	for _, o := range subjects {
		e := &exam{store: store, object: o}
		if !e.run(ctx) {
			continue
		}
		if opts.Status != nil {
			e.checkScaler(ctx, fetch)
		}
		e.findings = slices.DeleteFunc(e.findings, func(f Finding) bool { return slices.Contains(opts.Ignore, f.ID) })
		slices.SortStableFunc(e.findings, func(a, b Finding) int { return cmp.Compare(a.Severity.rank(), b.Severity.rank()) })
		report.Examined = append(report.Examined, o.String())
		report.Findings = append(report.Findings, e.findings...)
		report.Unchecked = append(report.Unchecked, e.unchecked...)
	}
	// An interrupted run has skipped checks, and must not pass.
	return report, ctx.Err()
}

func findSubjects(ctx context.Context, store manifest.Store, name string, report *Report) ([]*manifest.Object, error) {
	scaledObjects, err := manifest.Find(ctx, store, manifest.ScaledObjectKind, name)
	if name != "" && err == nil {
		return scaledObjects, nil
	}
	scaledJobs, jobsErr := manifest.Find(ctx, store, manifest.ScaledJobKind, name)
	isNamedJob := name != "" && jobsErr == nil
	switch {
	case name == "" && errors.Is(err, manifest.ErrNotFound):
		return nil, fmt.Errorf("%w; is KEDA installed?", err)
	case err != nil && !isNamedJob:
		return nil, err
	case jobsErr != nil:
		report.Unchecked = append(report.Unchecked, Unchecked{What: "ScaledJobs", Reason: jobsErr.Error()})
	}
	return slices.Concat(scaledObjects, scaledJobs), nil
}

// exam is the examination of one ScaledObject or ScaledJob.
type exam struct {
	store  manifest.Store
	object *manifest.Object
	*keda.Object
	// triggers are those that scale on a job system which busyhold knows.
	triggers []*queueTrigger
	// pod is nil if the target could not be read.
	pod *manifest.Pod

	findings  []Finding
	unchecked []Unchecked
}

// run reports false if the object scales on no such job system.
func (e *exam) run(ctx context.Context) bool {
	var err error
	if e.Object, err = manifest.Decode[keda.Object](e.object); err != nil {
		e.skip("anything", err)
		return true
	}
	if len(e.Spec.Triggers) == 0 {
		e.skip("anything", errors.New("it has no spec.triggers; if it is a patch, render the manifests first"))
		return true
	}
	unknown, err := unknownFields(e.object)
	if err != nil {
		e.skip("anything", err)
		return true
	}
	e.loadPod(ctx)
	if e.triggers = e.queueTriggers(unknown); len(e.triggers) == 0 {
		return false
	}

	for _, t := range e.triggers {
		e.checkTrigger(ctx, t)
		if t.scales() {
			e.checkLongestJob(t)
			e.checkMaxWait(t)
		}
	}
	e.suggestTriggers(ctx)
	if e.pod != nil {
		e.checkWorker()
	}
	e.checkReady()
	if e.isJob() {
		return true
	}
	e.checkBehavior()
	e.checkFallback()
	e.checkModifiers()
	e.checkCooldown()
	e.checkForceActivation()
	e.checkAutoscalers(ctx)
	if e.pod != nil {
		e.checkRequests(ctx)
		e.checkNodeAnnotations()
		e.checkBudgets(ctx)
	}
	return true
}

func (e *exam) scope() manifest.Scope { return manifest.Scope{Store: e.store, From: e.object} }

func (e *exam) isJob() bool { return e.object.Kind == manifest.ScaledJobKind.GroupKind() }

func (e *exam) scalesToZero() bool { return e.IdleReplicas() == 0 }

func (e *exam) anyTrigger(matches func(*queueTrigger) bool) bool {
	return slices.ContainsFunc(e.triggers, matches)
}

func (e *exam) loadPod(ctx context.Context) {
	const purpose = "the worker's command, environment, grace period and disruption budgets"
	switch template, err := e.podTemplate(ctx); {
	case errors.Is(err, manifest.ErrNotFound):
		ref := e.Spec.ScaleTargetRef
		e.add(Finding{
			ID: missingTarget, Severity: Error,
			Problem:     fmt.Sprintf("scaleTargetRef names %s %q, which does not exist.", ref.GroupVersionKind().Kind, ref.Name),
			Consequence: "KEDA scales nothing.",
			Fix:         "Set scaleTargetRef's name, and its kind unless that is Deployment, to a workload of this namespace.",
		})
	case err != nil:
		e.skip(purpose, err)
	case len(template.Spec.Containers) == 0:
		e.skip(purpose, errors.New("the target has no pod template"))
	default:
		e.pod = manifest.NewPod(e.scope(), template, cmp.Or(e.Spec.ScaleTargetRef.EnvSourceContainerName, e.Spec.EnvSourceContainerName))
	}
}

func (e *exam) podTemplate(ctx context.Context) (*corev1.PodTemplateSpec, error) {
	if e.isJob() {
		job, err := manifest.Decode[scaledJob](e.object)
		if err != nil {
			return nil, err
		}
		return &job.Spec.JobTargetRef.Template, nil
	}
	ref := e.Spec.ScaleTargetRef
	if ref.Name == "" {
		return nil, manifest.ErrNotFound
	}
	target, err := manifest.Get[workload](ctx, e.scope(), ref.GroupVersionKind(), ref.Name)
	if err != nil {
		return nil, err
	}
	return &target.Spec.Template, nil
}

func (e *exam) add(f Finding) {
	f.Object, f.Origin = e.object.String(), e.object.Origin()
	if !slices.Contains(e.findings, f) {
		e.findings = append(e.findings, f)
	}
}

// skip records what could not be checked. A malformed object is a finding in itself.
func (e *exam) skip(what string, reason error) {
	if malformed, ok := errors.AsType[*manifest.MalformedError](reason); ok {
		e.add(Finding{
			ID: invalidManifest, Severity: Error,
			Problem:     malformed.Error() + ".",
			Consequence: "Kubernetes refuses it, and the checks that need it were not made.",
			Fix:         "Correct the field. A number or a boolean needs quotes where a string is expected, and none elsewhere.",
		})
		return
	}
	u := Unchecked{Object: e.object.String(), What: what, Reason: trigger.Redact(reason.Error())}
	if !slices.Contains(e.unchecked, u) {
		e.unchecked = append(e.unchecked, u)
	}
}

// all returns the objects of a kind in the examined object's namespace. If some
// cannot be read, it records purpose as not checked.
func all[T any](ctx context.Context, e *exam, kind schema.GroupVersionKind, purpose string) (values []*T, complete bool) {
	return allOf[T](ctx, e, kind, purpose, func(*T, *manifest.Object) bool { return true })
}

// allOf is [all] for the objects that matter.
func allOf[T any](ctx context.Context, e *exam, kind schema.GroupVersionKind, purpose string, matters func(*T, *manifest.Object) bool) (values []*T, complete bool) {
	objects, err := e.store.List(ctx, kind, e.object)
	if err != nil {
		e.skip(purpose, err)
		return nil, false
	}
	complete = true
	for _, o := range objects {
		switch value, err := manifest.Decode[T](o); {
		case err != nil:
			e.skip(purpose, err)
			complete = false
		case matters(value, o):
			values = append(values, value)
		}
	}
	return values, complete
}
