//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/busyhold/busyhold/test/cluster"
	"github.com/busyhold/busyhold/test/testbed"
)

func TestStatefulSetFallsBackToHold(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Replicas: 2, StatefulSet: true})
	jobs := occupy(w, 2)
	// Whatever their deletion costs, a StatefulSet removes its last pod first.
	if jobs[0].Pod != w.Name+"-0" {
		jobs[0], jobs[1] = jobs[1], jobs[0]
	}
	finish(w, jobs[0])
	w.Autoscale(cluster.Scaling{})

	awaitFallback(w, "StatefulSet")
	keepsEveryPod(t, ns, w, 2)
	finishAndSleep(t, w, jobs[1])
}

// KEDA takes a kind in any letter case.
func TestKindInLowerCaseKeepsItsBusyPod(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Replicas: 1, StatefulSet: true})
	job := occupy(w, 1)[0]
	w.Autoscale(cluster.Scaling{Kind: "statefulset"})

	// A busyhold that has just connected keeps a workload active for a while, whatever it sees.
	testbed.Throughout(t, 2*longEnough, "an untouched pod", func() error { return untouched(w, 1) })
	finishAndSleep(t, w, job)
}

// A ReplicaSet removes a pod that is not Ready first, whatever its deletion cost.
func TestBusyPodThatIsNotReadyFallsBackToHoldUntilItIs(t *testing.T) {
	t.Parallel()
	const gate = "example.com/ready"
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Replicas: 2, Edit: func(pod *corev1.PodTemplateSpec) {
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: gate}}
	}})
	makeReady := func(pod string) {
		ns.Kubectl("patch", "pod/"+pod, "--subresource=status", "--patch", fmt.Sprintf(`{"status": {"conditions": [{"type": %q, "status": "True"}]}}`, gate))
	}
	jobs := occupy(w, 2)
	makeReady(jobs[0].Pod)
	finish(w, jobs[0])
	w.Autoscale(cluster.Scaling{})

	awaitFallback(w, "Ready")
	keepsEveryPod(t, ns, w, 2)

	makeReady(jobs[1].Pod)
	awaitOnly(t, ns, w, jobs[1])
	finishAndSleep(t, w, jobs[1])
}

func TestRevokedPatchRightsFallBackToHoldUntilTheyReturn(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	release := ns.OwnRelease("--set", "replicaCount=1")
	grant := func(verbs string) {
		ns.Kubectl("patch", "role/"+cluster.ReleaseName+"."+release.Name, "--type=json", "--patch",
			`[{"op": "test", "path": "/rules/0/resources", "value": ["pods"]}, {"op": "replace", "path": "/rules/0/verbs", "value": `+verbs+`}]`)
	}
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Replicas: 2})
	jobs := occupy(w, 2)
	w.Autoscale(cluster.Scaling{Release: release})

	grant(`["get", "list", "watch"]`)
	finish(w, jobs[0])
	awaitFallback(w, "patch")
	keepsEveryPod(t, ns, w, 2)

	grant(`["get", "list", "watch", "patch"]`)
	awaitOnly(t, ns, w, jobs[1])
	finishAndSleep(t, w, jobs[1])
}
