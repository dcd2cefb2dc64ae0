//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	keda "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"

	"github.com/busyhold/busyhold/test/cluster"
	"github.com/busyhold/busyhold/test/testbed"
)

const (
	deletionCost = "controller.kubernetes.io/pod-deletion-cost"
	safeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	doNotDisrupt = "karpenter.sh/do-not-disrupt"
)

// protectNodes keeps two pods whatever the work, so that the marks of an idle one can be seen.
func protectNodes(release *cluster.Release) cluster.Scaling {
	return cluster.Scaling{Release: release, Min: 2, Metadata: cluster.Metadata{"protectNodes": "true"}}
}

func pinsNode(annotations map[string]string) bool {
	return annotations[safeToEvict] == "false" && annotations[doNotDisrupt] == "true"
}

// awaitMarks waits until the busy pod, and no other, pins its node, and the others are the cheaper to delete.
func awaitMarks(ns *cluster.Namespace, w *cluster.Workload, busy string) {
	ns.Await("the pods to be marked", func() error {
		for _, pod := range w.History().Live() {
			a := pod.Annotations
			idle := strings.HasPrefix(a[deletionCost], "-") && a[safeToEvict] != "false" && a[doNotDisrupt] == ""
			if pod.Name == busy && !pinsNode(a) || pod.Name != busy && !idle {
				return fmt.Errorf("%s has %v", pod.Name, a)
			}
		}
		return nil
	})
}

// annotatedOnly reports whether the workload has two pods, with exactly these annotations.
func annotatedOnly(w *cluster.Workload, want map[string]string) error {
	for _, pod := range w.History().Live() {
		if !maps.Equal(pod.Annotations, want) {
			return fmt.Errorf("%s has %v, want %v", pod.Name, pod.Annotations, want)
		}
	}
	return untouched(w, 2)
}

func TestNodeAnnotationsComeAndGoWithTheJob(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Replicas: 2})
	w.Autoscale(protectNodes(nil))
	job := occupy(w, 1)[0]
	awaitMarks(ns, w, job.Pod)

	finish(w, job)
	ns.Await("the node to be let go", func() error {
		if a := w.History().Pod(job.Pod).Annotations; a[safeToEvict] != "" || a[doNotDisrupt] != "" {
			return fmt.Errorf("%s has %v", job.Pod, a)
		}
		return untouched(w, 2)
	})
}

func TestMarksAreRemovedAndTheUsersValuesRestored(t *testing.T) {
	t.Parallel()
	users := map[string]string{deletionCost: "7", safeToEvict: "true", "team": "shop"}
	for name, leave := range map[string]func(*cluster.Namespace, *cluster.Workload, *cluster.Release){
		"ScaledObject deleted": func(ns *cluster.Namespace, w *cluster.Workload, _ *cluster.Release) {
			ns.Kubectl("delete", "scaledobject/"+w.Name)
		},
		"trigger replaced": func(_ *cluster.Namespace, w *cluster.Workload, _ *cluster.Release) {
			w.Autoscale(cluster.Scaling{KEDA: true, Min: 2})
		},
		"helm uninstall": func(_ *cluster.Namespace, _ *cluster.Workload, release *cluster.Release) {
			release.Helm("uninstall", cluster.ReleaseName, "--timeout", cluster.Patience.String())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns, release := cluster.NewNamespace(t), cluster.SharedRelease(t)
			if name == "helm uninstall" {
				release = ns.OwnRelease()
			}
			w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Replicas: 2, Edit: func(pod *corev1.PodTemplateSpec) { pod.Annotations = users }})
			jobs := occupy(w, 2)
			w.Autoscale(protectNodes(release))
			finish(w, jobs[0])
			awaitMarks(ns, w, jobs[1].Pod)

			leave(ns, w, release)
			restored := func() error { return annotatedOnly(w, users) }
			ns.Await("the marks to go", restored)
			testbed.Throughout(t, 5*time.Second, "no new mark", restored)
			if left := ns.Kubectl("get", "roles,rolebindings", "--output=name"); left != "" {
				t.Errorf("rights were left behind:\n%s", left)
			}
		})
	}
}

func TestRequestThatNamesNoBusyholdTriggerChangesNoPod(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Replicas: 2})
	job := occupy(w, 1)[0]
	w.Autoscale(cluster.Scaling{KEDA: true, Min: 2})

	release := cluster.SharedRelease(t)
	client := dial(t, release, insecure.NewCredentials())
	metadata := map[string]string{
		"scalerAddress": release.Address(), "source": "sidekiq", "url": "redis://redis:6379", "queues": w.Name, "protectNodes": "true",
	}
	// One name is nobody's, and the other is that of a ScaledObject with KEDA's own trigger.
	ask := func() error {
		for _, name := range []string{"absent", w.Name} {
			if _, err := client.IsActive(t.Context(), &keda.ScaledObjectRef{Namespace: ns.Name, Name: name, ScalerMetadata: metadata}); err != nil {
				return err
			}
		}
		return nil
	}
	ns.Await("answers", ask)
	testbed.Throughout(t, longEnough, "no mark", func() error {
		// On a loaded machine a reading may be late, which is not what this is about.
		_ = ask()
		return annotatedOnly(w, nil)
	})

	// With a real trigger, the same settings do mark the pods.
	w.Autoscale(protectNodes(release))
	awaitMarks(ns, w, job.Pod)
}
