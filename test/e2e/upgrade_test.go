//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/busyhold/busyhold/test/cluster"
	"github.com/busyhold/busyhold/test/testbed"
)

func TestUpgradeFromTheLastReleaseLosesNoJob(t *testing.T) {
	t.Parallel()
	ns, release := cluster.NewNamespace(t), cluster.NewRelease(t)
	release.InstallLastRelease(append(ns.RightsFlags(), "--set", "replicaCount=1")...)

	busy := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Name: "busy", Replicas: 2})
	marked := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Name: "marked", Replicas: 2})
	sleeping := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Name: "sleeping"})
	jobs, pinningJob := occupy(busy, 2), occupy(marked, 1)[0]
	// The two jobs call for one pod, so only their protection keeps the second.
	busy.Autoscale(cluster.Scaling{Release: release, Metadata: cluster.Metadata{"jobsPerPod": "5", "scaleIn": "idle-first", "smoothing": "1m"}})
	marked.Autoscale(protectNodes(release))
	sleeping.Autoscale(cluster.Scaling{Release: release})
	awaitKeptAwake(ns, busy, true)
	awaitMarks(ns, marked, pinningJob.Pod)

	// The steps of the manual: the new doctor names what has to change, and then helm upgrades.
	if n := removedSettings(t, ns); n != 2 {
		t.Fatalf("doctor names %d removed settings, want scaleIn and smoothing", n)
	}
	busy.Autoscale(cluster.Scaling{Release: release, Metadata: cluster.Metadata{"jobsPerPod": "5"}})
	if n := removedSettings(t, ns); n != 0 {
		t.Fatalf("doctor still names %d removed settings", n)
	}
	release.Upgrade()
	ns.Await("only the new image to run", func() error {
		if images := release.Kubectl("get", "pods", "--output=jsonpath={.items[*].spec.containers[*].image}"); images != cluster.Image(t) {
			return fmt.Errorf("the pods run %s", images)
		}
		return nil
	})

	awaitReported(busy, len(jobs))
	testbed.Throughout(t, longEnough, "every workload to keep its size", func() error {
		return errors.Join(untouched(busy, 2), untouched(marked, 2), untouched(sleeping, 0))
	})
	awaitMarks(ns, marked, pinningJob.Pod)

	// Each of these needs the new release to undo, or take over, what the old one wrote.
	finish(marked, pinningJob)
	finish(busy, jobs[0])
	awaitOnly(t, ns, busy, jobs[1])
	waking := occupy(sleeping, 1)
	finish(busy, jobs[1])
	finishAndSleep(t, sleeping, waking...)
	busy.AwaitReplicas(0)
	ns.Await("the node to be let go", func() error {
		if a := marked.History().Pod(pinningJob.Pod).Annotations; a[safeToEvict]+a[doNotDisrupt] != "" {
			return fmt.Errorf("the pod has %v", a)
		}
		return nil
	})
	requireNoInterruption(t, busy)
	requireNoInterruption(t, marked)
}

// removedSettings counts those that doctor finds in the namespace.
func removedSettings(t *testing.T, ns *cluster.Namespace) (n int) {
	t.Helper()
	report, _ := runDoctor(t, os.Getenv("CLUSTER_KUBECONFIG"), "-n", ns.Name)
	if len(report.Examined) == 0 {
		t.Fatalf("doctor examined nothing: %+v", report)
	}
	for _, f := range report.Findings {
		if f.ID == "removed-setting" {
			n++
		}
	}
	return n
}
