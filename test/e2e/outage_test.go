//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/test/cluster"
)

// A fleet is several busy workloads and a sleeping one, on one Redis. KEDA goes to
// zero in an outage by losing a race, and each workload is another chance to lose it.
type fleet struct {
	busy     []busyWorkload
	sleeping *cluster.Workload
}

// A busyWorkload has one job on each of its pods, although one pod would do for all of them.
type busyWorkload struct {
	*cluster.Workload
	jobs []cluster.Attempt
}

// deployFleet makes a busy workload for each number of pods. Every outage here outlasts their cooldown.
func deployFleet(ns *cluster.Namespace, release *cluster.Release, pods ...int) fleet {
	f := fleet{sleeping: ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Name: "sleeping"})}
	for i, n := range pods {
		f.busy = append(f.busy, busyWorkload{Workload: ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Name: fmt.Sprint("busy-", i), Replicas: n})})
	}
	scaling := cluster.Scaling{Release: release, Metadata: cluster.Metadata{"jobsPerPod": "5"}}
	f.sleeping.Autoscale(scaling)
	for i, w := range f.busy {
		f.busy[i].jobs = occupy(w.Workload, pods[i])
		w.Autoscale(scaling)
	}
	for _, w := range f.busy {
		awaitHPA(ns, w.Workload)
	}
	f.awaitReadings()
	return f
}

// staysUnchanged watches for the whole period before it judges, so that a failure names every workload lost.
func (f fleet) staysUnchanged(t *testing.T, period time.Duration) {
	t.Helper()
	time.Sleep(period)
	errs := []error{untouched(f.sleeping, 0)}
	for _, w := range f.busy {
		errs = append(errs, untouched(w.Workload, len(w.jobs)))
	}
	must(t, errors.Join(errs...))
}

func (f fleet) awaitReadings() {
	for _, w := range f.busy {
		w.AwaitStatus("its jobs to be seen", func(s status.Trigger) bool { return s.Running == len(w.jobs) })
	}
	f.sleeping.AwaitStatus("a reading", func(s status.Trigger) bool { return !s.ReadAt.IsZero() && s.Error == "" })
}

// recovers requires the fleet to stay as it was, and then every workload to be scaled again.
func (f fleet) recovers(t *testing.T) {
	t.Helper()
	f.staysUnchanged(t, longEnough/2)
	f.awaitReadings()
	f.staysUnchanged(t, cluster.ShortCooldown)
	for _, w := range f.busy {
		finish(w.Workload, w.jobs...)
	}
	finish(f.sleeping, occupy(f.sleeping, 1)...)
	for _, w := range f.busy {
		w.AwaitReplicas(0)
		requireNoInterruption(t, w.Workload)
	}
}

func TestBrokerOutageLongerThanTheCooldownChangesNothing(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	f := deployFleet(ns, cluster.SharedRelease(t), 2, 1)

	ns.Redis().Stop()
	f.sleeping.AwaitStatus("the outage to be seen", func(s status.Trigger) bool { return s.Error != "" })
	f.staysUnchanged(t, longEnough)
	// It comes back empty, which until the next heartbeat looks as if no job were running.
	ns.Redis().Start()

	f.recovers(t)
}

func TestUpgradeAndRestartOfBusyholdChangeNothing(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	release := ns.OwnRelease()
	// This one never sleeps, and its second trigger asks for fewer pods than are busy.
	scheduled := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Name: "scheduled", Replicas: 2})
	f := deployFleet(ns, release, 2)
	jobs := occupy(scheduled, 2)
	scaling := cluster.Scaling{Release: release, Min: 1, Cron: 1}
	scheduled.Autoscale(scaling)
	awaitHPA(ns, scheduled)

	release.Install("--set", "logFormat=text")
	f.staysUnchanged(t, cluster.ShortCooldown)
	f.awaitReadings()

	release.Kubectl("scale", "deployment/"+cluster.ReleaseName, "--replicas=0")
	release.Kubectl("wait", "pods", "--all", "--for=delete", "--timeout="+cluster.Patience.String())
	scaling.Max = 9
	scheduled.ApplyScaling(scaling)
	f.staysUnchanged(t, longEnough)
	if metrics := hpaMetrics(ns, scheduled); !strings.Contains(metrics, ourMetric) {
		t.Errorf("an edit in the outage left the HPA with %q", metrics)
	}
	// The way out of a long outage needs nothing of busyhold.
	f.sleeping.ApplyScaling(cluster.Scaling{KEDA: true})
	ns.Await("KEDA's own trigger to take over", func() error {
		if metrics := hpaMetrics(ns, f.sleeping); strings.Contains(metrics, ourMetric) {
			return fmt.Errorf("the HPA has %q", metrics)
		}
		return nil
	})
	f.sleeping.ApplyScaling(cluster.Scaling{Release: release})
	release.Kubectl("scale", "deployment/"+cluster.ReleaseName, "--replicas=1")
	release.AwaitRollout()

	f.recovers(t)
	must(t, untouched(scheduled, 2))
	finish(scheduled, jobs...)
	scheduled.AwaitReplicas(1)
	ns.Kubectl("wait", "horizontalpodautoscaler/keda-hpa-"+scheduled.Name, "--for=jsonpath={.spec.maxReplicas}=9", "--timeout="+cluster.Patience.String())
}

const ourMetric = "s0-sidekiq-jobs"

func hpaMetrics(ns *cluster.Namespace, w *cluster.Workload) string {
	return ns.Kubectl("get", "horizontalpodautoscaler/keda-hpa-"+w.Name, "--output=jsonpath={.spec.metrics[*].external.metric.name}")
}

// The target does not exist, so KEDA makes no HPA, and the scenario offers one in its place.
func TestHPAWithoutOurMetricIsRefusedOnlyWhileATriggerOfOursScales(t *testing.T) {
	t.Parallel()
	ns, address := cluster.NewNamespace(t), cluster.SharedRelease(t).Address()
	const formula = `"advanced": {"scalingModifiers": {"formula": "ours", "target": "1"}},`
	for _, c := range []struct {
		address, keys, advanced string
		refused                 bool
	}{
		{address: address, refused: true},
		{address: address, keys: `, "ObserveOnly": " True"`},
		{address: strings.Replace(address, ":", ".svc.cluster.local:", 1), keys: `, "observeOnly": "false"`, refused: true},
		{address: strings.Replace(address, ":", "-other:", 1)},
		{address: cluster.ReleaseName + ":9090", refused: true},
		{address: address, advanced: formula},
	} {
		ns.Apply(fmt.Sprintf(`{"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "worker"},
			"spec": {"scaleTargetRef": {"name": "absent"}, %s "triggers": [
			{"type": "external", "name": "ours", "metadata": {"source": "sidekiq", "scalerAddress": %q%s}}]}}`, c.advanced, c.address, c.keys))
		hpa := filepath.Join(t.TempDir(), "hpa.json")
		must(t, os.WriteFile(hpa, fmt.Appendf(nil, `{"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
			"metadata": {"name": "worker", "ownerReferences": [{"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "worker", "uid": %q}]},
			"spec": {"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"}}}`,
			ns.Kubectl("get", "scaledobject/worker", "--output=jsonpath={.metadata.uid}")), 0o600))

		ns.Await(fmt.Sprintf("%+v", c), func() error {
			_, err := ns.TryKubectl("create", "--dry-run=server", "--filename", hpa)
			if !c.refused {
				return err
			}
			if err == nil || !strings.Contains(err.Error(), "without busyhold's metric") {
				return fmt.Errorf("the outcome was: %w", err)
			}
			return nil
		})
	}
}
