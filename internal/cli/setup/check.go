package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/busyhold/busyhold/internal/cli/doctor"
	"github.com/busyhold/busyhold/internal/cli/manifest"
)

var (
	// ofThePast are the findings that judge the state which KEDA's HPA is in before the change.
	ofThePast = []doctor.ID{"hpa-unknown"}
	// ofTheTrigger are those that keep a trial from working. The rest are about the setup that it leaves alone.
	ofTheTrigger = []doctor.ID{"invalid-trigger", "invalid-manifest", "missing-env"}
)

// check has doctor examine the result. An error refuses it, and any other finding is a note.
func (p *plan) check(ctx context.Context) error {
	text := p.workloadOut.String() + "---\n" + p.scaledOut.String()
	printed, err := manifest.ReadFiles([]string{"-"}, strings.NewReader(text), p.workload.Namespace)
	if err != nil {
		return err
	}
	report, err := doctor.Examine(ctx, applied{printed, p.scope}, doctor.Options{Ignore: ofThePast})
	if err != nil {
		return err
	}
	var problems []error
	for _, f := range report.Findings {
		switch text := fmt.Sprintf("doctor finds [%s]: %s %s", f.ID, f.Problem, f.Fix); {
		case p.opts.Observe && !slices.Contains(ofTheTrigger, f.ID):
		case f.Severity == doctor.Error:
			problems = append(problems, errors.New(text))
		default:
			p.note("%s", text)
		}
	}
	for _, u := range report.Unchecked {
		p.note("Not checked: %s, since %s.", u.What, u.Reason)
	}
	return errors.Join(problems...)
}

// applied is a workload's surroundings as they will be once the printed objects are applied.
type applied struct {
	printed *manifest.Files
	around  manifest.Scope
}

// List implements [manifest.Store].
func (a applied) List(ctx context.Context, kind schema.GroupVersionKind, from *manifest.Object) ([]*manifest.Object, error) {
	if kind == manifest.ScaledObjectKind || kind == manifest.ScaledJobKind {
		return a.printed.List(ctx, kind, from)
	}
	return a.around.Store.List(ctx, kind, a.around.From)
}

// Get implements [manifest.Store].
func (a applied) Get(ctx context.Context, kind schema.GroupVersionKind, name string, from *manifest.Object) (*manifest.Object, error) {
	if o, err := a.printed.Get(ctx, kind, name, from); err == nil {
		return o, nil
	}
	return a.around.Store.Get(ctx, kind, name, a.around.From)
}
