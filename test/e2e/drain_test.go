//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/busyhold/busyhold/internal/status/record"
	"github.com/busyhold/busyhold/test/cluster"
	"github.com/busyhold/busyhold/test/testbed"
)

// addDrainHook gives a pod the hook and the grace period of the example. Sidekiq's -t stays at two seconds.
func addDrainHook(t *testing.T) func(*corev1.PodTemplateSpec) {
	t.Helper()
	var deployment appsv1.Deployment
	decodeExample(t, "drain-hook", 1, &deployment)
	from := deployment.Spec.Template.Spec
	from.InitContainers[0].Image = cluster.Image(t)
	return func(pod *corev1.PodTemplateSpec) {
		to := &pod.Spec
		to.TerminationGracePeriodSeconds = from.TerminationGracePeriodSeconds
		to.InitContainers = from.InitContainers
		to.Volumes = append(to.Volumes, from.Volumes...)
		to.Containers[0].VolumeMounts = append(to.Containers[0].VolumeMounts, from.Containers[0].VolumeMounts...)
		to.Containers[0].Lifecycle = from.Containers[0].Lifecycle
	}
}

func TestDrainHookLetsAJobOutliveItsPodsRemoval(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(t *testing.T, ns *cluster.Namespace, pod string){
		"rollout": func(_ *testing.T, ns *cluster.Namespace, _ string) {
			ns.Kubectl("rollout", "restart", "deployment/worker")
		},
		"eviction": func(t *testing.T, ns *cluster.Namespace, pod string) {
			file := filepath.Join(t.TempDir(), "eviction.json")
			must(t, os.WriteFile(file, fmt.Appendf(nil, `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod), 0o600))
			ns.Kubectl("create", "--raw", "/api/v1/namespaces/"+ns.Name+"/pods/"+pod+"/eviction", "--filename", file)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := cluster.NewNamespace(t)
			w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Edit: addDrainHook(t)})
			w.Autoscale(cluster.Scaling{})
			job := occupy(w, 1)[0]

			remove(t, ns, job.Pod)
			outlivesItsPodsRemoval(t, ns, w, job)
			// The grace period is an hour, so reaching zero also shows that the hook returns.
			finishAndSleep(t, w, job)
		})
	}
}

// outlivesItsPodsRemoval watches a job for well over the usual grace period, once its pod is told to stop.
func outlivesItsPodsRemoval(t *testing.T, ns *cluster.Namespace, w *cluster.Workload, job cluster.Attempt) {
	t.Helper()
	ns.Await("the pod to be told to stop", func() error {
		if w.History().Pod(job.Pod).Stopped.IsZero() {
			return errors.New("it has not been")
		}
		return nil
	})
	testbed.Throughout(t, record.TooSoon+2*time.Second, "the job to go on", func() error {
		if interrupted := w.Interrupted(); len(interrupted) > 0 {
			return fmt.Errorf("interrupted: %+v", interrupted)
		}
		return nil
	})
}
