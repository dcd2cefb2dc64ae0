//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/test/cluster"
	"github.com/busyhold/busyhold/test/testbed"
)

// The README's path, with no YAML written: a trial beside KEDA's trigger, a report, and a safe setup.
func TestMovingOver(t *testing.T) {
	t.Parallel()
	forEach(t, func(t *testing.T, worker cluster.Worker) {
		ns := cluster.NewNamespace(t)
		release := ns.OwnRelease()
		prometheus := testbed.StartPrometheus(t, release.ForwardHTTP()...)
		w := ns.Deploy(cluster.Spec{Worker: worker, Grace: 10 * time.Second})
		w.Autoscale(cluster.Scaling{KEDA: true, Max: 1, Cooldown: usualGrace})
		w.ScaledBy(release)
		initAndApply := func(flags ...string) {
			manifests, err := asAdmin(t, ns, append([]string{"init", w.Name, "--scaler-address", release.Address()}, flags...)...)
			must(t, err)
			ns.ApplyAsUser(manifests)
		}

		// In the trial KEDA goes on as before, and scales the busy pod away.
		initAndApply("--observe-only", "--longest-job", "5m", "--max-wait", "2m")
		w.AwaitStatus("the trial to begin", func(s status.Trigger) bool { return s.ObserveOnly && s.Error == "" })
		lost := occupy(w, 1)
		requireRecord(t, ns, w, lost, status.Interrupted, status.ScaleIn)
		// Celery's job is gone. Sidekiq has put its own back, and KEDA would go on interrupting it.
		w.Release(lost[0].Job)
		page, err := asAdmin(t, ns, "report", w.Name)
		t.Log("\n" + page)
		must(t, err)
		for _, want := range []string{"Estimate", "1 by scale-in", "busyhold init"} {
			if !strings.Contains(page, want) {
				t.Errorf("the report lacks %q", want)
			}
		}
		requireDashboardAgrees(t, ns, w, prometheus)

		initAndApply("--longest-job", "5m", "--max-wait", "2m")
		// The pods of the trial still have the short grace period.
		ns.Kubectl("rollout", "status", "deployment/"+w.Name, "--timeout="+cluster.Patience.String())
		ns.Await("those pods to go", func() error {
			if graces := ns.Kubectl("get", "pods", "-l", "app="+w.Name, "-o", "jsonpath={.items[*].spec.terminationGracePeriodSeconds}"); strings.Contains(graces, "10") {
				return fmt.Errorf("the grace periods are %s", graces)
			}
			return nil
		})
		w.AwaitStatus("busyhold to take over", func(s status.Trigger) bool { return !s.ObserveOnly && s.Error == "" })
		ns.Await("doctor to find nothing", func() error {
			_, err := asAdmin(t, ns, "doctor", w.Name)
			return err
		})
		w.Push(cluster.Job{Name: "long"})
		long := w.AwaitStarted("long")
		testbed.Throughout(t, usualGrace+10*time.Second, "the busy pod", func() error {
			if !w.History().Pod(long[0].Pod).Stopped.IsZero() {
				return fmt.Errorf("%s was told to stop", long[0].Pod)
			}
			return nil
		})
		finish(w, long...)
		w.AwaitReplicas(0)
	}, cluster.Sidekiq, cluster.CeleryOnRedis)
}

// requireDashboardAgrees runs every query of the dashboard, and compares the totals with what ran.
func requireDashboardAgrees(t *testing.T, ns *cluster.Namespace, w *cluster.Workload, prometheus *testbed.Prometheus) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testbed.Root(t), cluster.Chart, "files", "dashboard.json"))
	must(t, err)
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	must(t, json.Unmarshal(text, &dashboard))
	// What Grafana would fill in.
	variables := strings.NewReplacer("$namespace", ns.Name, "$workload", w.Name,
		"$__range", "15m", "$__rate_interval", "10s", "$__interval_ms", "2000", "$__interval", "2s")

	ns.Await("the dashboard to show the run", func() error {
		podHours := w.History().PodTime().Hours()
		want := map[string]float64{"Jobs interrupted": 1, "Pod-hours": podHours, "Triggers": 1, "Failing triggers": 0}
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				series, err := prometheus.QueryLately(variables.Replace(target.Expr))
				switch value, isTotal := want[panel.Title]; {
				case err != nil:
					return fmt.Errorf("%s: %w", panel.Title, err)
				case len(series) == 0 && panel.Title != "Holding every pod":
					return fmt.Errorf("%s: nothing for %s", panel.Title, target.Expr)
				case isTotal && math.Abs(series[0].Value-value) > 0.2*value:
					return fmt.Errorf("%s is %g, want %g", panel.Title, series[0].Value, value)
				}
			}
		}
		return nil
	})
}

func TestObserverChangesNothingWhileItsBrokerIsDown(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq})
	w.Autoscale(cluster.Scaling{KEDA: true, Observer: cluster.Metadata{"urlFromEnv": "", "url": "redis://redis:1"}})
	w.AwaitStatus("the observer to fail", func(s status.Trigger) bool { return s.ObserveOnly && s.Error != "" })
	w.Push(cluster.Job{Name: "short", Takes: time.Second})
	w.AwaitFinished("short")
	w.AwaitReplicas(0)
	if annotations := ns.Kubectl("get", "scaledobject/"+w.Name, "-o", "jsonpath={.metadata.annotations}"); strings.Contains(annotations, "busyhold") {
		t.Errorf("the observer wrote %s", annotations)
	}
}

// Whether KEDA also scales out while one of a ScaledObject's scalers is away is a race of its own. docs/moving-over.md says so.
func TestTrialWakesWhileBusyholdIsDownAndScalesOutOnceItIsBack(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	release := ns.OwnRelease("--set", "replicaCount=1")
	w := ns.Deploy(cluster.Spec{Worker: cluster.RabbitMQ})
	w.Autoscale(cluster.Scaling{KEDA: true, Release: release, Observer: cluster.Metadata{}, Cooldown: time.Hour})
	w.AwaitStatus("the trial to begin", func(s status.Trigger) bool { return s.ObserveOnly && s.Error == "" })

	release.Kubectl("scale", "deployment/"+cluster.ReleaseName, "--replicas=0")
	release.Kubectl("wait", "--for=delete", "pod", "--all", "--timeout="+cluster.Patience.String())
	jobs := push(w, 2)
	w.AwaitStarted(jobs[0])

	release.Kubectl("scale", "deployment/"+cluster.ReleaseName, "--replicas=1")
	w.AwaitStarted(jobs...)
}
