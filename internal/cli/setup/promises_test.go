package setup

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/busyhold/busyhold/internal/cli/convert"
	"github.com/busyhold/busyhold/internal/cli/doctor"
	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/cli/yamledit"
	"github.com/busyhold/busyhold/internal/kube/keda"
)

func TestEverySampleKeepsThePromises(t *testing.T) {
	forEachSample(t, func(t *testing.T, _, manifests string) {
		keepsPromises(t, manifests, switchOver)
		keepsPromises(t, manifests, Options{})
		if !usesBusyhold(manifests) {
			keepsPromisesThroughATrial(t, manifests)
		}
	})
}

// keepsPromisesThroughATrial returns the manifests as they are after the trial and the switch.
func keepsPromisesThroughATrial(t tester, manifests string) string {
	t.Helper()
	during := keepsPromises(t, manifests, trial)
	if old := scaling(t, manifests); old != nil {
		observed := scaling(t, during)
		observed.Spec.Triggers = slices.DeleteFunc(observed.Spec.Triggers, isObserver)
		observed.Spec.ScaleTargetRef.EnvSourceContainerName = old.Spec.ScaleTargetRef.EnvSourceContainerName
		if diff := cmp.Diff(old.Spec, observed.Spec); diff != "" {
			t.Errorf("the trial changes the scaling:\n%s", diff)
		}
	}
	after := keepsPromises(t, during, switchOver)
	direct := run(t, manifests, switchOver).apply(manifests)
	if got, want := triggerTypes(t, after), triggerTypes(t, direct); !slices.Equal(got, want) || strings.Contains(after, "observeOnly") {
		t.Errorf("after a trial the triggers are %v, and without one %v:\n%s", got, want, after)
	}
	return after
}

// keepsPromises checks what holds of every run, and returns the manifests with its output applied.
func keepsPromises(t tester, before string, opts Options) (after string) {
	t.Helper()
	out := run(t, before, opts)
	after = out.apply(before)
	if all := out.yaml + out.diff + out.notes; strings.Contains(all, secret) {
		t.Errorf("a Secret's contents are printed:\n%s", all)
	}
	if again := run(t, after, opts); again.diff != "" || again.yaml != out.yaml {
		t.Errorf("a second run changes the output:\n%s", cmp.Diff(out.yaml, again.yaml))
	}
	for _, text := range comment.FindAllString(before, -1) {
		if !strings.Contains(after, text) {
			t.Errorf("the comment %q is lost:\n%s", text, out.yaml)
		}
	}
	keepsOrder(t, before, after)
	keepsOtherTriggers(t, before, after)

	// A trial leaves the present setup's faults as they are.
	var allowed []doctor.ID
	if opts.Observe {
		allowed = append(findings(t, before), "no-behavior")
	}
	for _, id := range findings(t, after) {
		if !slices.Contains(allowed, id) {
			t.Errorf("doctor finds %s in:\n%s", id, after)
		}
	}
	return after
}

var comment = regexp.MustCompile(`# .*`)

// findings are those that make doctor fail.
func findings(t tester, manifests string) (ids []doctor.ID) {
	t.Helper()
	report, err := doctor.Examine(t.Context(), load(t, manifests), doctor.Options{})
	if err != nil {
		t.Fatalf("%v", err)
	}
	for _, f := range report.Findings {
		if f.Severity != doctor.Note {
			ids = append(ids, f.ID)
		}
	}
	return ids
}

func keepsOrder(t tester, before, after string) {
	t.Helper()
	for _, kind := range []schema.GroupVersionKind{manifest.DeploymentKind, manifest.StatefulSetKind, manifest.ScaledObjectKind} {
		if old := first(t, before, kind); old != nil {
			compareOrder(t, kind.Kind, edit(t, old), edit(t, first(t, after, kind)))
		}
	}
}

// compareOrder requires the keys that two mappings share to be in the same order, at every depth.
func compareOrder(t tester, path string, old, next yamledit.Node) {
	t.Helper()
	shared := func(a, b yamledit.Node) []string {
		return slices.DeleteFunc(a.Keys(), func(key string) bool { return !b.Has(key) || !a.Has(key) })
	}
	if was, is := shared(old, next), shared(next, old); !slices.Equal(was, is) {
		t.Errorf("the keys of %s were %v, and are %v", path, was, is)
	}
	for _, key := range shared(old, next) {
		compareOrder(t, path+"."+key, old.Get(key), next.Get(key))
	}
}

func keepsOtherTriggers(t tester, before, after string) {
	t.Helper()
	others := func(o *keda.Object) []keda.Trigger {
		return slices.DeleteFunc(o.Spec.Triggers, func(t keda.Trigger) bool {
			return isOurs(t) || strings.HasPrefix(t.Type, "redis") || t.Type == "rabbitmq" && !convert.IsRate(t)
		})
	}
	if old := scaling(t, before); old != nil {
		if diff := cmp.Diff(others(old), others(scaling(t, after))); diff != "" {
			t.Errorf("the other triggers have changed:\n%s", diff)
		}
	}
}

// first returns nil if the manifests have no object of the kind.
func first(t tester, manifests string, kind schema.GroupVersionKind) *manifest.Object {
	t.Helper()
	objects, err := manifest.Find(t.Context(), load(t, manifests), kind, "")
	if err != nil || len(objects) == 0 {
		return nil
	}
	return objects[0]
}

func edit(t tester, o *manifest.Object) yamledit.Node {
	t.Helper()
	doc, err := o.Edit()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return doc.Node
}

// scaling returns nil if the manifests have no ScaledObject.
func scaling(t tester, manifests string) *keda.Object {
	t.Helper()
	o := first(t, manifests, manifest.ScaledObjectKind)
	if o == nil {
		return nil
	}
	decoded, err := manifest.Decode[keda.Object](o)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return decoded
}

func triggerTypes(t tester, manifests string) (types []string) {
	t.Helper()
	for _, spec := range scaling(t, manifests).Spec.Triggers {
		types = append(types, spec.Type)
	}
	return slices.Sorted(slices.Values(types))
}
