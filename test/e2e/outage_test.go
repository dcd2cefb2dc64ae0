//go:build e2e

package e2e

import (
	"errors"
	"fmt"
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
	f := deployFleet(ns, release, 2, 1)

	release.Install("--set", "logFormat=text")
	f.staysUnchanged(t, cluster.ShortCooldown)
	f.awaitReadings()

	release.Kubectl("scale", "deployment/"+cluster.ReleaseName, "--replicas=0")
	f.staysUnchanged(t, longEnough)
	release.Kubectl("scale", "deployment/"+cluster.ReleaseName, "--replicas=1")
	release.AwaitRollout()

	f.recovers(t)
}
