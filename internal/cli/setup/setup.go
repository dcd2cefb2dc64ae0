// Package setup is `busyhold init`: it rewrites a workload and its ScaledObject
// for a trial of busyhold, or so that no job is cut short. It changes nothing itself.
package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/cli/convert"
	"github.com/busyhold/busyhold/internal/cli/manifest"
)

// Options are the command's flags. Each may be empty.
type Options struct {
	convert.Options

	// Name picks one workload, by its own name or its ScaledObject's.
	Name string
	// DrainImage is busyhold's image, for a Sidekiq whose command line is out of reach.
	DrainImage string
	// MinReplicas and MaxReplicas replace the limits that the workload has.
	MinReplicas, MaxReplicas *int
}

// describesOneWorker reports whether any option could not be true of several.
func (o Options) describesOneWorker() bool {
	return string(o.Source)+o.URLVariable+o.SentinelMaster+o.JobsPerPod != "" || len(o.Queues) > 0
}

// A Result is what to print.
type Result struct {
	Objects []*Object
	Notes   []Note
}

// A Note is something that the user should know about a workload.
type Note struct{ Workload, Text string }

// A plan is the rewriting of one workload.
type plan struct {
	*subject
	opts     Options
	triggers []*convert.Trigger
	// workloadOut and scaledOut are the objects to print.
	workloadOut, scaledOut *Object
	notes                  []string
}

// Run rewrites the workers in a store. If it cannot rewrite one, it returns nothing, so that no half of a change is applied.
func Run(ctx context.Context, store manifest.Store, opts Options) (Result, error) {
	subjects, err := findSubjects(ctx, store, opts.Name)
	if err != nil {
		return Result{}, err
	}
	if len(subjects) > 1 && opts.Name == "" && opts.describesOneWorker() {
		return Result{}, errors.New("--source, --url-from-env, --sentinel-master, --queues and --jobs-per-pod describe one worker, and the manifests hold several workloads; give its NAME")
	}
	var result Result
	var refusals, leftAlone []error
	for _, s := range subjects {
		p := &plan{subject: s, opts: opts}
		switch err := p.make(ctx); {
		case errors.Is(err, errLeftAlone):
			leftAlone = append(leftAlone, fmt.Errorf("%s %w", s, err))
			result.Notes = append(result.Notes, Note{s.String(), "It " + err.Error()})
		case err != nil:
			refusals = append(refusals, fmt.Errorf("%s: %w", s, err))
		default:
			result.add(p)
		}
	}
	if len(refusals) > 0 {
		return Result{}, errors.Join(refusals...)
	}
	if len(result.Objects) == 0 {
		return Result{}, errors.Join(leftAlone...)
	}
	return result, nil
}

func (r *Result) add(p *plan) {
	// From files the two go together, so that init and doctor can read the output.
	if p.workloadOut.changed() || p.workload.Origin() != "" {
		r.Objects = append(r.Objects, p.workloadOut)
	}
	r.Objects = append(r.Objects, p.scaledOut)
	for _, text := range p.notes {
		// Each environment's folder may have a workload of this name.
		if note := (Note{p.String(), text}); !slices.Contains(r.Notes, note) {
			r.Notes = append(r.Notes, note)
		}
	}
}

func (p *plan) make(ctx context.Context) error {
	if err := p.load(); err != nil {
		return err
	}
	if err := p.convert(ctx); err != nil {
		return err
	}
	if err := p.open(ctx); err != nil {
		return err
	}
	write := p.switchOver
	if p.opts.Observe {
		write = p.startTrial
	}
	if err := write(); err != nil {
		return err
	}
	p.noteHowToApply()
	return p.check(ctx)
}

var errLeftAlone = errors.New("is left alone")

func (p *plan) convert(ctx context.Context) error {
	w := convert.Workload{Scope: p.scope, Triggers: p.scaling.Spec.Triggers, Pod: p.pod}
	if other := w.OtherProgram(); other != "" && p.opts.Source == "" && !p.usesBusyhold() {
		return fmt.Errorf("%w: it runs %s, which busyhold does not scale", errLeftAlone, other)
	}
	if p.triggers = convert.Convert(ctx, w, p.opts.Options); len(p.triggers) == 0 {
		return fmt.Errorf("%w: neither its command nor its triggers show Sidekiq, Celery or RabbitMQ; if it is such a worker, say which with --source", errLeftAlone)
	}
	var obstacles []string
	for _, t := range p.triggers {
		obstacles = append(obstacles, t.Obstacles...)
		for _, text := range t.Notes {
			p.note("%s", text)
		}
	}
	if p.scaling.Spec.Advanced.ScalingModifiers.Formula != "" {
		obstacles = append(obstacles, "With advanced.scalingModifiers KEDA ignores whether work is running. Remove the formula first.")
	}
	if len(obstacles) > 0 {
		return errors.New(strings.Join(obstacles, "\n"))
	}
	return nil
}

// open starts the objects to print.
func (p *plan) open(ctx context.Context) (err error) {
	if p.workloadOut, err = openObject(p.workload); err != nil {
		return err
	}
	if p.scaledObject == nil {
		return p.newScaledObject(ctx)
	}
	p.scaledOut, err = openObject(p.scaledObject)
	return err
}

func (p *plan) switchOver() error {
	p.writeTriggers()
	p.writeLimits()
	if err := p.rereadScaling(); err != nil {
		return err
	}
	p.writeBehavior()
	p.writeCooldown()
	p.writeFallback()
	p.writeVariables()
	p.noteMissingTimes()
	return p.writeShutdown()
}

func (p *plan) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.notes, text) {
		p.notes = append(p.notes, text)
	}
}
