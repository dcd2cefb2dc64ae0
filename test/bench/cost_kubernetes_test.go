//go:build bench

package bench

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/test/testbed"
)

// An apiServer logs each write that busyhold's user makes.
type apiServer struct {
	url, kubeconfig, auditLog string
	client                    *http.Client
}

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  # Asking whether one has a right is a create that stores nothing.
  - {level: None, resources: [{group: authorization.k8s.io}]}
  - {level: Metadata, users: [busyhold], verbs: [create, update, patch, delete, deletecollection]}
`

func startAPIServer(t *testing.T) *apiServer {
	dir, port := t.TempDir(), testbed.FreePorts(t, 3)
	file := func(name, content string) string {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	etcd := "http://" + testbed.Loopback(port+1)
	a := &apiServer{
		url: "https://" + testbed.Loopback(port), auditLog: file("audit.log", ""),
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true}},
	}
	a.kubeconfig = file("kubeconfig", fmt.Sprintf(`{"current-context": "c",
		"contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
		"clusters": [{"name": "c", "cluster": {"server": %q, "insecure-skip-tls-verify": true}}],
		"users": [{"name": "u", "user": {"token": "busyhold"}}]}`, a.url))

	testbed.Start(t, "etcd", exec.Command(clusterProgram(t, "etcd"), "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", "http://"+testbed.Loopback(port+2)))
	key := file("key.pem", signingKey(t))
	server := testbed.Start(t, "kube-apiserver", exec.Command(clusterProgram(t, "kube-apiserver"), "--etcd-servers", etcd, "--cert-dir", dir,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", fmt.Sprint(port),
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24", "--disable-admission-plugins=ServiceAccount",
		"--service-account-issuer=bench", "--service-account-key-file", key, "--service-account-signing-key-file", key,
		"--token-auth-file", file("tokens", "bench,bench,1\nbusyhold,busyhold,2\n"), "--audit-log-path", a.auditLog,
		"--audit-policy-file", file("audit.yaml", auditPolicy)))

	await := func(path string) {
		testbed.Eventually(t, 3*testbed.Patience, path, func() error {
			if server.Exited() {
				t.Fatal("the API server ended")
			}
			return a.send(http.MethodGet, path, "")
		})
	}
	await("/readyz")
	await("/api/v1/namespaces/default")
	module, err := exec.Command("go", "-C", filepath.Join(testbed.Root(t), "test"), "list", "-m", "-f", "{{.Dir}}", "github.com/kedacore/keda/v2").Output()
	must(t, err)
	for _, resource := range []string{"scaledobjects", "scaledjobs"} {
		crd, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), "config", "crd", "bases", "keda.sh_"+resource+".yaml"))
		must(t, err)
		must(t, a.send(http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", string(crd)))
		await("/apis/keda.sh/v1alpha1/" + resource)
	}
	return a
}

func clusterProgram(t *testing.T, name string) string {
	cache, err := os.UserCacheDir()
	must(t, err)
	path, err := exec.LookPath(filepath.Join(cache, "busyhold", "cluster", "kubernetes", "env", "bin", name))
	if err != nil {
		t.Fatalf("%s is missing: run `test/cluster/cluster.sh install`", name)
	}
	return path
}

func signingKey(t *testing.T) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
}

func (a *apiServer) send(method, path, yaml string) error {
	req, err := http.NewRequest(method, a.url+path, strings.NewReader(yaml))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer bench")
	req.Header.Set("Content-Type", "application/yaml")
	resp, err := a.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, reply)
	}
	return err
}

func (a *apiServer) addNamespace(name string) error {
	return a.send(http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+name+"}")
}

// addWorkload creates a ScaledObject, its Deployment, and the pods of one that is awake.
func (a *apiServer) addWorkload(namespace string, workload int, metadata testbed.Metadata) error {
	name, awake, replicas := workloadName(workload), isAwake(workload), 0
	if awake {
		replicas = podsPerWorkload
	}
	trigger, err := json.Marshal(metadata)
	create := func(collection, name, object, status string) {
		if err == nil {
			err = a.send(http.MethodPost, collection, object)
		}
		if err == nil && awake && status != "" {
			err = a.send(http.MethodPut, collection+"/"+name+"/status", object+"\nstatus: "+status)
		}
	}

	const podSpec = "{nodeName: node, containers: [{name: worker, image: worker, args: [bundle, exec, sidekiq]}]}"
	create("/apis/keda.sh/v1alpha1/namespaces/"+namespace+"/scaledobjects", name, fmt.Sprintf(`
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: %[1]s}
spec: {scaleTargetRef: {name: %[1]s}, triggers: [{type: external-push, metadata: %s}]}`, name, trigger), "")

	create("/apis/apps/v1/namespaces/"+namespace+"/deployments", name, fmt.Sprintf(`
metadata: {name: %[1]s}
spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: %[3]s}}`,
		name, replicas, podSpec), fmt.Sprintf("{replicas: %d, updatedReplicas: %[1]d}", replicas))

	for pod := range replicas {
		create("/api/v1/namespaces/"+namespace+"/pods", podName(workload, pod), fmt.Sprintf(`
metadata:
  name: %s
  labels: {app: %s, pod-template-hash: 7d4b9c}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: %[2]s-7d4b9c, uid: %[2]s, controller: true}]
spec: %s`, podName(workload, pod), name, podSpec), `{phase: Running, conditions: [{type: Ready, status: "True"}]}`)
	}
	return err
}

func (a *apiServer) writes(t *testing.T) int {
	log, err := os.ReadFile(a.auditLog)
	must(t, err)
	return strings.Count(string(log), "\n")
}
