//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/test/cluster"
)

func TestHelmTestPasses(t *testing.T) {
	t.Parallel()
	out := cluster.SharedRelease(t).Helm("test", cluster.ReleaseName, "--timeout", cluster.Patience.String())
	if !strings.Contains(out, "Succeeded") {
		t.Errorf("no test ran:\n%s", out)
	}
}

func TestScaledObjectInTheNotesScalesAWorkload(t *testing.T) {
	t.Parallel()
	notes := cluster.SharedRelease(t).Helm("get", "notes", cluster.ReleaseName)
	manifest := strings.Split(notes, "\n\n")[1]
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq})
	ns.Apply(strings.NewReplacer("REDIS_URL", "BROKER_URL", "queues: default", "queues: "+w.Name).Replace(manifest))

	finish(w, occupy(w, 1)...)
}

func TestAdmissionPolicyLetsBusyholdChangeOnlyItsAnnotations(t *testing.T) {
	t.Parallel()
	ns, release := cluster.NewNamespace(t), cluster.SharedRelease(t)
	const metadata = `"metadata": {"name": "worker", "labels": {"app": "worker"}, "annotations": {"team": "shop"}}`
	// No node matches, so the pod never starts.
	ns.Apply(`{"apiVersion": "v1", "kind": "Pod", ` + metadata + `,
		"spec": {"nodeSelector": {"node": "none"}, "containers": [{"name": "worker", "image": "localhost/worker:1"}]}}`)
	ns.Apply(`{"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", ` + metadata + `,
		"spec": {"scaleTargetRef": {"name": "absent"}, "triggers": [{"type": "cpu", "metadata": {"value": "1"}}]}}`)
	annotation := func(key, value string) string {
		return fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, key, value)
	}
	refusedOnBoth := []string{
		annotation("team", `"other"`),
		annotation("team", "null"),
		annotation("busyhold.example.com/marks", `"1"`),
		`{"metadata": {"annotations": null}}`,
		`{"metadata": {"annotations": {"busyhold/marks": "1", "new": "1"}}}`,
		`{"metadata": {"labels": {"app": "other"}}}`,
		`{"metadata": {"labels": null}}`,
		`{"metadata": {"finalizers": ["example.com/keep"]}}`,
		`{"metadata": {"generateName": "other-"}}`,
		`{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "other", "uid": "1"}]}}`,
	}
	asBusyhold := "--as=" + release.User()

	for object, c := range map[string]struct {
		patchType string
		refused   []string
		allowed   map[string]string
	}{
		"pod/worker": {
			"strategic",
			[]string{
				annotation(forceActivation, `"true"`),
				`{"spec": {"containers": [{"name": "worker", "image": "localhost/worker:2"}]}}`,
				`{"spec": {"activeDeadlineSeconds": 1}}`,
			},
			map[string]string{"busyhold/marks": `"{}"`, deletionCost: `"-1"`, safeToEvict: `"false"`, doNotDisrupt: `"true"`},
		},
		"scaledobject/worker": {
			"merge",
			[]string{
				annotation("autoscaling.keda.sh/paused-replicas", `"0"`),
				annotation(deletionCost, `"-1"`),
				`{"spec": {"maxReplicaCount": 1000}}`,
				`{"spec": {"scaleTargetRef": {"name": "other"}}}`,
				`{"spec": {"triggers": [{"type": "cpu", "metadata": {"value": "2"}}]}}`,
			},
			map[string]string{awakeRecord: `"{}"`, forceActivation: `"true"`, pausedScaleIn: `"busyhold"`},
		},
	} {
		patch := func(patch string, flags ...string) error {
			_, err := ns.TryKubectl(append([]string{"patch", object, "--type", c.patchType, "--patch", patch}, flags...)...)
			return err
		}
		for _, change := range slices.Concat(refusedOnBoth, c.refused) {
			// A new policy takes a moment to come into force.
			ns.Await("the refusal of "+change+" on "+object, func() error {
				if err := patch(change, asBusyhold, "--dry-run=server"); err == nil || !strings.Contains(err.Error(), "busyhold may") {
					return fmt.Errorf("the outcome was: %w", err)
				}
				return nil
			})
		}
		must(t, patch(annotation("team", `"anyone else may"`)))
		for key, value := range c.allowed {
			must(t, patch(annotation(key, value), asBusyhold))
			must(t, patch(annotation(key, "null"), asBusyhold))
		}
	}
}
