//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/test/cluster"
	"github.com/busyhold/busyhold/test/testbed"
)

// brokerPassword is only ever in a Secret.
const brokerPassword = "open-sesame"

// runInit returns the manifests that init prints for a workload, and requires that nothing printed shows the password.
func runInit(t *testing.T, ns *cluster.Namespace, w *cluster.Workload, flags ...string) string {
	t.Helper()
	release := cluster.SharedRelease(t)
	w.ScaledBy(release)
	var notes strings.Builder
	cmd := testbed.Command(t, append([]string{
		"init", w.Name, "-n", ns.Name, "--kubeconfig", os.Getenv("CLUSTER_KUBECONFIG"), "--scaler-address", release.Address(),
	}, flags...)...)
	cmd.Stderr = &notes
	manifests, err := cmd.Output()
	printed := notes.String() + string(manifests)
	t.Log("\n" + printed)
	must(t, err)

	secrets := []string{brokerPassword}
	for encoded := range strings.FieldsSeq(ns.Kubectl("get", "secrets", "--output=jsonpath={.items[*].data.*}")) {
		decoded, err := base64.StdEncoding.DecodeString(encoded)
		must(t, err)
		secrets = append(secrets, encoded, string(decoded))
	}
	for _, secret := range secrets {
		if strings.Contains(printed, secret) {
			t.Errorf("init printed %q", secret)
		}
	}
	return string(manifests)
}

// switchOver applies what init prints, and requires that a second run has nothing to change.
func switchOver(t *testing.T, ns *cluster.Namespace, w *cluster.Workload, flags ...string) {
	t.Helper()
	flags = append(flags, "--longest-job", "5m")
	ns.ApplyAsUser(runInit(t, ns, w, flags...))
	w.AwaitStatus("busyhold to read the broker", func(s status.Trigger) bool { return !s.ReadAt.IsZero() && s.Error == "" })
	if diff := runInit(t, ns, w, append(flags, "--diff")...); diff != "" {
		t.Errorf("a second run changes:\n%s", diff)
	}
}

// authenticate creates the Secret and the TriggerAuthentication "broker", which give KEDA one parameter.
func authenticate(ns *cluster.Namespace, parameter, value string) {
	ns.Kubectl("create", "secret", "generic", "broker", "--from-literal=value="+value)
	ns.Apply(fmt.Sprintf(`{"apiVersion": "keda.sh/v1alpha1", "kind": "TriggerAuthentication", "metadata": {"name": "broker"},
		"spec": {"secretTargetRef": [{"parameter": %q, "name": "broker", "key": "value"}]}}`, parameter))
}

// wakesAndOutlivesADeletion requires a job to wake the workload, and to finish although its pod is deleted.
func wakesAndOutlivesADeletion(t *testing.T, ns *cluster.Namespace, w *cluster.Workload) {
	t.Helper()
	job := occupy(w, 1)[0]
	ns.Kubectl("delete", "pod", job.Pod, "--wait=false")
	outlivesItsPodsRemoval(t, ns, w, job)
	finishAndSleep(t, w, job)
}

func TestInitMovesARabbitMQWorkerWithATriggerAuthentication(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.RabbitMQ})
	authenticate(ns, "host", ns.AddRabbitMQUser(brokerPassword))
	w.Autoscale(cluster.Scaling{KEDA: true, Max: 1, Authentication: "broker", Metadata: cluster.Metadata{"host": ""}})

	switchOver(t, ns, w)
	wakesAndOutlivesADeletion(t, ns, w)
}

func TestInitMovesASidekiqWithAPasswordAndAHiddenCommand(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	ns.Redis().RequirePassword(brokerPassword)
	ns.Kubectl("create", "secret", "generic", "app", "--from-literal=APP_REDIS=redis://:"+brokerPassword+"@redis")
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Edit: func(pod *corev1.PodTemplateSpec) {
		worker := &pod.Spec.Containers[0]
		worker.Command = []string{"sh", "start.sh"}
		worker.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "app"}}}}
		for i, variable := range worker.Env {
			if variable.Name == "REDIS_PROVIDER" {
				worker.Env[i].Value = "APP_REDIS"
			}
		}
	}})
	authenticate(ns, "password", brokerPassword)
	w.Autoscale(cluster.Scaling{KEDA: true, Max: 1, Authentication: "broker"})

	// Sidekiq's -t stays at two seconds, so only the drain hook can save the job.
	switchOver(t, ns, w, "--drain-image", cluster.Image(t))
	wakesAndOutlivesADeletion(t, ns, w)
}

func TestATriggerAuthenticationLeftOnAnEditedTriggerIsNamed(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	ns.Redis().RequirePassword(brokerPassword)
	authenticate(ns, "password", brokerPassword)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq})
	w.ApplyScaling(cluster.Scaling{KEDA: true, Authentication: "broker"})
	ns.Kubectl("patch", "scaledobject/"+w.Name, "--type=json", "--patch", fmt.Sprintf(`[
		{"op": "replace", "path": "/spec/triggers/0/type", "value": "external-push"},
		{"op": "add", "path": "/spec/triggers/0/metadata/scalerAddress", "value": %q},
		{"op": "add", "path": "/spec/triggers/0/metadata/source", "value": "sidekiq"}]`, cluster.SharedRelease(t).Address()))

	for _, command := range []string{"explain", "doctor"} {
		ns.Await(command+" to name it", func() error {
			page, err := asAdmin(t, ns, command, w.Name)
			// doctor's findings make it fail, and are then in the error.
			if said := strings.Join(strings.Fields(fmt.Sprint(page, err)), " "); !strings.Contains(said, "TriggerAuthentication broker") {
				return fmt.Errorf("it says: %s", said)
			}
			return nil
		})
	}
}

func TestInitHasKEDATakeOverAnHPA(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Replicas: 1, Edit: func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m")}
	}})
	ns.Kubectl("autoscale", "deployment/"+w.Name, "--name=by-cpu", "--min=1", "--max=2")
	hpas := func(fields string) string {
		return ns.Kubectl("get", "hpa", "--output=jsonpath={.items[*]."+fields+"}")
	}
	before := hpas("metadata.uid")

	switchOver(t, ns, w)
	ns.Kubectl("rollout", "status", "deployment/"+w.Name, "--timeout="+cluster.Patience.String())
	// The cluster measures no CPU, so only busyhold can ask for the second pod.
	finish(w, occupy(w, 2)...)
	if after := hpas("metadata.uid"); after != before {
		t.Errorf("the HPAs were %s, and are %s", before, after)
	}
	if owner := hpas("metadata.ownerReferences[*].kind"); owner != "ScaledObject" {
		t.Errorf("the HPA belongs to %q", owner)
	}
	if metrics := hpas("spec.metrics[*].type"); !strings.Contains(metrics, "Resource") {
		t.Errorf("the HPA has lost its CPU metric, and has %s", metrics)
	}
}

var namespaceField = regexp.MustCompile(`namespace: [a-z]+`)

func TestWhatInitPrintsForEachSamplePassesTheAPIServer(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	samples, err := filepath.Glob(filepath.Join(testbed.Root(t), "internal", "cli", "setup", "testdata", "*.yaml"))
	if len(samples) == 0 {
		t.Fatalf("found no samples: %v", err)
	}
	for _, sample := range samples {
		text, err := os.ReadFile(sample)
		must(t, err)
		steps := map[string][]string{"switch": {"--longest-job", "20m", "--max-wait", "2m", "--drain-image", cluster.Image(t)}}
		if isPastATrial := strings.Contains(string(text), "scalerAddress"); !isPastATrial {
			steps["trial"] = []string{"--observe-only"}
		}
		for step, flags := range steps {
			t.Run(filepath.Base(sample)+"/"+step, func(t *testing.T) {
				manifests, err := asAdmin(t, ns, append([]string{"init", "-f", sample}, flags...)...)
				must(t, err)
				file := filepath.Join(t.TempDir(), "printed.yaml")
				must(t, os.WriteFile(file, []byte(namespaceField.ReplaceAllString(manifests, "namespace: "+ns.Name)), 0o600))
				_, err = ns.TryKubectl("apply", "--filename", file, "--dry-run=server", "--validate=strict")
				must(t, err)
			})
		}
	}
}
