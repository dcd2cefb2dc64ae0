//go:build e2e

package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/busyhold/busyhold/test/cluster"
	"github.com/busyhold/busyhold/test/testbed"
)

func TestAutoAckConsumerKeepsItsPodUntilLongestJobHasPassed(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.RabbitMQ, Edit: func(pod *corev1.PodTemplateSpec) {
		worker := &pod.Spec.Containers[0]
		worker.Env = append(worker.Env, corev1.EnvVar{Name: "AUTO_ACK", Value: "1"})
	}})
	w.Autoscale(cluster.Scaling{})

	job := occupy(w, 1)
	// The delivery itself keeps the trigger active for up to 25 s.
	testbed.Throughout(t, 25*time.Second, "the pod to stay", func() error { return untouched(w, 1) })
	keepsEveryPod(t, ns, w, 1)
	finish(w, job...)

	w.Autoscale(cluster.Scaling{Metadata: cluster.Metadata{"longestJob": "1m"}})
	w.AwaitReplicas(0)
	requireNoInterruption(t, w)
}
