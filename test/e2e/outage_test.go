//go:build e2e

package e2e

import (
	"errors"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/test/cluster"
	"github.com/busyhold/busyhold/test/testbed"
)

// A fleet is a busy workload, whose jobs add up to one of its two pods, and a sleeping one.
type fleet struct {
	busy, sleeping *cluster.Workload
	jobs           []cluster.Attempt
}

func deployFleet(ns *cluster.Namespace, release *cluster.Release, cooldown time.Duration) fleet {
	f := fleet{
		busy:     ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Name: "busy", Replicas: 2}),
		sleeping: ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Name: "sleeping"}),
	}
	f.jobs = occupy(f.busy, 2)
	scaling := cluster.Scaling{Release: release, Metadata: cluster.Metadata{"jobsPerPod": "5"}}
	f.sleeping.Autoscale(scaling)
	scaling.Cooldown = cooldown
	f.busy.Autoscale(scaling)
	awaitHPA(ns, f.busy)
	return f
}

func (f fleet) unchanged() error {
	return errors.Join(untouched(f.busy, 2), untouched(f.sleeping, 0))
}

func (f fleet) awaitReadings() {
	f.busy.AwaitStatus("both jobs to be seen", func(s status.Trigger) bool { return s.Running == 2 })
	f.sleeping.AwaitStatus("a reading", func(s status.Trigger) bool { return !s.ReadAt.IsZero() && s.Error == "" })
}

// recovers requires the fleet to be as it was, and both workloads to be scaled again.
func (f fleet) recovers(t *testing.T) {
	t.Helper()
	f.awaitReadings()
	testbed.Throughout(t, longEnough/2, "no change", f.unchanged)
	finish(f.sleeping, occupy(f.sleeping, 1)...)
	finishAndSleep(t, f.busy, f.jobs...)
}

// outlastingCooldown outlasts the outages here. Once a cooldown is used up, KEDA 2.21
// can take a poll that races with the rebuilding of its scalers for "inactive".
const outlastingCooldown = 90 * time.Second

func TestBrokerOutageWithinTheCooldownChangesNothing(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	f := deployFleet(ns, cluster.SharedRelease(t), outlastingCooldown)

	ns.Redis().Stop()
	f.busy.AwaitStatus("the outage to be seen", func(s status.Trigger) bool { return s.Error != "" })
	testbed.Throughout(t, 3*cluster.ShortCooldown, "no change", f.unchanged)
	// It comes back empty, which until the next heartbeat looks as if no job were running.
	ns.Redis().Start()

	f.recovers(t)
}

func TestUpgradeAndRestartOfBusyholdChangeNothing(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	release := ns.OwnRelease()
	f := deployFleet(ns, release, outlastingCooldown)

	release.Install("--set", "logFormat=text")
	f.awaitReadings()

	release.Kubectl("scale", "deployment/"+cluster.ReleaseName, "--replicas=0")
	testbed.Throughout(t, 3*cluster.ShortCooldown, "no change", f.unchanged)
	release.Kubectl("scale", "deployment/"+cluster.ReleaseName, "--replicas=1")

	f.recovers(t)
}
