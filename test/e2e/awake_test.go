//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/busyhold/busyhold/test/cluster"
	"github.com/busyhold/busyhold/test/testbed"
)

const (
	forceActivation = "autoscaling.keda.sh/force-activation"
	awakeRecord     = "busyhold/awake"
)

// hasAwakeAnnotations compares the ScaledObject's force-activation, and whether busyhold has a record of it.
func hasAwakeAnnotations(ns *cluster.Namespace, w *cluster.Workload, value string, recorded bool) error {
	var object metav1.PartialObjectMetadata
	if err := json.Unmarshal([]byte(ns.Kubectl("get", "scaledobject/"+w.Name, "--output=json")), &object); err != nil {
		return err
	}
	if a := object.Annotations; a[forceActivation] != value || (a[awakeRecord] != "") != recorded {
		return fmt.Errorf("the ScaledObject has %v", a)
	}
	return nil
}

func awaitKeptAwake(ns *cluster.Namespace, w *cluster.Workload, want bool) {
	value := map[bool]string{true: "true", false: ""}[want]
	ns.Await(fmt.Sprintf("force-activation to be %q", value), func() error { return hasAwakeAnnotations(ns, w, value, want) })
}

// The two scenarios with a hang are the longest of all. They are in this file so that they start early.
func TestHungRedisAndThenARestartOfBusyholdChangeNothing(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	release := ns.OwnRelease("--set", "replicaCount=1")
	f := deployFleet(ns, release, 2, 1, 1)

	ns.Redis().Hang()
	f.staysUnchanged(t, 40*time.Second)
	release.Restart()
	f.staysUnchanged(t, longEnough)
	ns.Redis().Resume()

	f.recovers(t)
}

func TestHungBusyholdThatIsThenResetChangesNothing(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	release := ns.OwnRelease("--set", "replicaCount=1")
	release.AllowHanging()
	f := deployFleet(ns, release, 2, 1)

	reset := release.Hang()
	// KEDA's race needs the HPA's own requests to time out first.
	f.staysUnchanged(t, 105*time.Second)
	reset()

	f.recovers(t)
}

func TestWorkloadIsKeptAwakeWhileItWorksAndInAnOutageDuringItsCooldown(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq})
	w.Autoscale(cluster.Scaling{Cooldown: time.Hour})

	job := occupy(w, 1)[0]
	awaitKeptAwake(ns, w, true)
	finish(w, job)
	awaitKeptAwake(ns, w, false)

	ns.Redis().Stop()
	awaitKeptAwake(ns, w, true)
	ns.Redis().Start()
	awaitKeptAwake(ns, w, false)
	must(t, untouched(w, 1))
}

func TestKeepAwakeIsUndoneWhenNoTriggerWouldClearIt(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	release := ns.OwnRelease("--set", "replicaCount=1")
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Replicas: 1})
	occupy(w, 1)
	scaling := cluster.Scaling{Release: release, Cooldown: time.Hour}
	w.Autoscale(scaling)
	awaitKeptAwake(ns, w, true)

	annotate := func(annotation string) func() {
		return func() { ns.Kubectl("annotate", "--overwrite", "scaledobject/"+w.Name, annotation) }
	}
	edit := func(change func(*cluster.Scaling)) func() {
		edited := scaling
		change(&edited)
		return func() { w.ApplyScaling(edited) }
	}
	restore := func() { w.ApplyScaling(scaling) }
	for _, step := range []struct {
		name     string
		do, undo func()
	}{
		{"paused", annotate("autoscaling.keda.sh/paused=true"), annotate("autoscaling.keda.sh/paused-")},
		{"trigger replaced", edit(func(s *cluster.Scaling) { s.KEDA = true }), restore},
		{"another scaler", edit(func(s *cluster.Scaling) { s.Metadata = cluster.Metadata{"scalerAddress": "127.0.0.1:1"} }), restore},
		{"another target", edit(func(s *cluster.Scaling) { s.Kind = "StatefulSet" }), restore},
		{"no scaling to zero", edit(func(s *cluster.Scaling) { s.Min = 1 }), restore},
		{"turned off", func() { release.Install("--set", "keepAwake=false") }, func() { release.Install("--set", "keepAwake=true") }},
	} {
		t.Log(step.name)
		step.do()
		awaitKeptAwake(ns, w, false)
		step.undo()
		awaitKeptAwake(ns, w, true)
	}

	annotate(forceActivation + "=false")()
	usersValue := func() error { return hasAwakeAnnotations(ns, w, "false", false) }
	ns.Await("busyhold to give way to the user's value", usersValue)
	testbed.Throughout(t, 5*time.Second, "the user's value", usersValue)
	annotate(forceActivation + "-")()
	awaitKeptAwake(ns, w, true)

	release.Helm("uninstall", cluster.ReleaseName, "--timeout", cluster.Patience.String())
	must(t, hasAwakeAnnotations(ns, w, "", false))
	must(t, untouched(w, 1))
}
