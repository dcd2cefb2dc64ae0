//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/checkpoint"
	"github.com/busyhold/busyhold/test/cluster"
)

func TestCheckpointOutlivesEveryReplicaAndGoesWithTheRelease(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	release := ns.OwnRelease()
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Replicas: 1, Grace: 630 * time.Second})
	configMap := "configmap/" + cluster.ReleaseName + ".checkpoint." + ns.Name + "." + w.Name
	awaitStored := func(what string) {
		ns.Await(what, func() error { return storesAnInterruption(release, configMap) })
	}

	jobs := occupy(w, 1)
	w.Autoscale(cluster.Scaling{Release: release, Min: 1, Max: 1, Metadata: cluster.Metadata{"longestJob": "10m"}})
	awaitReported(w, 1)
	awaitTrust(w, status.ShownBySpec)
	ns.Kubectl("delete", "pod", jobs[0].Pod, "--grace-period=3", "--wait=false")
	requireRecord(t, ns, w, jobs, status.Interrupted, status.Deletion)
	awaitStored("the interruption in the checkpoint")

	for _, replace := range []func(){
		func() { release.Kubectl(append([]string{"delete", "pod"}, release.Watching(ns.Name, w.Name)...)...) },
		release.Restart,
	} {
		before, err := readReport(t, ns, w)
		must(t, err)
		replace()
		awaitTrust(w, status.SeenToInterrupt)
		requireRecord(t, ns, w, jobs, status.Interrupted, status.Deletion)
		after, err := readReport(t, ns, w)
		must(t, err)
		if !after.From.Equal(before.From) || after.CoveredSeconds < before.CoveredSeconds || after.Jobs.Interrupted != 1 {
			t.Errorf("the report was %+v\nand is %+v", before, after)
		}
	}

	release.Kubectl("patch", configMap, "--patch", `{"binaryData": {"checkpoint.json.gz": "AAAA"}}`)
	awaitText(ns, "an event", func() (string, error) {
		return ns.TryKubectl("get", "events", "--field-selector", "reason=CheckpointDamaged,type=Warning")
	}, "not gzip")
	awaitStored("a new checkpoint")

	release.Helm("uninstall", cluster.ReleaseName, "--timeout", cluster.Patience.String())
	ns.Await("the checkpoint to go", func() error {
		if left := release.Kubectl("get", "configmaps", "--output=name"); strings.Contains(left, cluster.ReleaseName) {
			return fmt.Errorf("these are left: %s", left)
		}
		return nil
	})
}

func storesAnInterruption(release *cluster.Release, configMap string) error {
	text, err := release.TryKubectl("get", configMap, "--output=jsonpath={.binaryData.*}")
	if err != nil {
		return err
	}
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return err
	}
	c, err := checkpoint.Decode(data, time.Now())
	if err == nil && !slices.ContainsFunc(c.History.Stopped, func(j status.StoppedJob) bool { return j.Outcome == status.Interrupted }) {
		return fmt.Errorf("it has %+v", c)
	}
	return err
}

func TestAdmissionPolicyLetsBusyholdWriteNoConfigMapButItsCheckpoints(t *testing.T) {
	t.Parallel()
	release := cluster.SharedRelease(t)
	try := func(command string) error {
		_, err := release.TryKubectl(append(strings.Fields(command), "--as="+release.User(), "--dry-run=server")...)
		return err
	}
	for _, command := range []string{
		"create configmap other",
		"create configmap busyhold-two.checkpoint.shop.worker",
		"create configmap busyhold.checkpoint.shop.worker --from-literal=dashboard.json={}",
		"delete configmap busyhold",
	} {
		// A new policy takes a moment to come into force.
		release.Await("the refusal of "+command, func() error {
			if err := try(command); err == nil || !strings.Contains(err.Error(), "busyhold may") {
				return fmt.Errorf("the outcome was: %w", err)
			}
			return nil
		})
	}
	must(t, try("create configmap busyhold.checkpoint.shop.worker"))

	config := filepath.Join(t.TempDir(), "config.json")
	must(t, os.WriteFile(config, []byte(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "busyhold"}}`), 0o600))
	if err := try("replace --validate=false --filename=" + config); err == nil || !strings.Contains(err.Error(), "busyhold may") {
		t.Errorf("emptying its own config gave %v", err)
	}
}
