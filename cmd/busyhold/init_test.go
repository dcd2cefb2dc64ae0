package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const samples = "../../internal/cli/setup/testdata/"

// initTo saves what init prints on standard output, and returns the file's name and text.
func initTo(t *testing.T, args string) (file, text string) {
	t.Helper()
	var out, notes strings.Builder
	root := newRootCommand()
	root.SetArgs(strings.Fields("init " + args))
	root.SetOut(&out)
	root.SetErr(&notes)
	if status := run(t.Context(), root); status != 0 {
		t.Fatalf("init %s: status %d\n%s", args, status, &notes)
	}
	file = filepath.Join(t.TempDir(), "worker.yaml")
	if err := os.WriteFile(file, []byte(out.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return file, out.String()
}

func TestInitGoesFromKEDAThroughATrialToASafeSetup(t *testing.T) {
	const times = " --longest-job 1h --max-wait 5m"
	trial, text := initTo(t, "--observe-only -f "+samples+"sidekiq-one-of-two-queues.yaml"+times)
	if !strings.Contains(text, "type: redis") || !strings.Contains(text, `observeOnly: "true"`) {
		t.Errorf("the trial lacks a trigger:\n%s", text)
	}
	safe, text := initTo(t, "-f "+trial)
	if strings.Contains(text, "type: redis") || strings.Contains(text, "observeOnly") || !strings.Contains(text, `-t, "3600"`) {
		t.Errorf("the trial has not ended in a safe setup:\n%s", text)
	}
	for _, file := range []string{trial, safe} {
		if out, status := execute(t, "doctor -f "+file); status != 0 {
			t.Errorf("doctor gives status %d:\n%s", status, out)
		}
	}
	if _, diff := initTo(t, "--diff -f "+safe+times); diff != "" {
		t.Errorf("a second run changes:\n%s", diff)
	}
}

// serveNamespace is an API server for the namespace shop, and returns its kubeconfig. Any other list is empty.
func serveNamespace(t *testing.T, replies map[string]string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("got %s %s", r.Method, r.URL)
		}
		w.Header().Set("Content-Type", "application/json")
		_, resource, _ := strings.Cut(r.URL.Path, "/namespaces/shop/")
		switch isList := !strings.Contains(resource, "/"); {
		case isList:
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "List", "items": [%s]}`, replies[resource])
		case replies[resource] == "":
			w.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprint(w, replies[resource])
		}
	}))
	t.Cleanup(server.Close)
	file := filepath.Join(t.TempDir(), "kubeconfig")
	const config = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}"
	if err := os.WriteFile(file, fmt.Appendf(nil, config, server.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestInitReadsAWorkloadInACluster(t *testing.T) {
	const password, encoded = "hunter2", "aHVudGVyMg=="
	kubeconfig := serveNamespace(t, map[string]string{
		"deployments/worker": `{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "worker", "namespace": "shop", "uid": "1"},
			"spec": {"replicas": 7, "template": {"spec": {"containers": [{"name": "app", "command": ["celery", "worker", "-c4"],
				"env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "redis", "key": "password"}}}]}]}}}, "status": {"replicas": 7}}`,
		"scaledobjects": `{"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "scaling", "namespace": "shop", "uid": "2"},
			"spec": {"scaleTargetRef": {"name": "worker"}, "triggers": [
				{"type": "redis", "authenticationRef": {"name": "redis"}, "metadata": {"address": "redis.shop:6379", "listName": "celery"}}]}}`,
		"triggerauthentications/redis": `{"apiVersion": "keda.sh/v1alpha1", "kind": "TriggerAuthentication", "metadata": {"name": "redis"},
			"spec": {"secretTargetRef": [{"parameter": "password", "name": "redis", "key": "password"}]}}`,
		"secrets/redis": `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "redis"}, "data": {"password": "` + encoded + `"}}`,
	})
	for args, tc := range map[string]struct{ has, lacks []string }{
		"worker --observe-only": {[]string{"type: redis", "passwordFromEnv: PASSWORD", "observeOnly"}, []string{"kind: Deployment"}},
		"scaling --longest-job 5m": {
			[]string{"source: celery", `jobsPerPod: "4"`, "terminationGracePeriodSeconds: 300"}, []string{"type: redis", "replicas:", "uid:", "status:"},
		},
	} {
		out, status := execute(t, "init -n shop --kubeconfig "+kubeconfig+" "+args)
		for _, text := range tc.has {
			if status != 0 || !strings.Contains(out, text) {
				t.Errorf("%s: status %d, want %q in:\n%s", args, status, text, out)
			}
		}
		for _, text := range append(tc.lacks, password, encoded) {
			if strings.Contains(out, text) {
				t.Errorf("%s prints %q:\n%s", args, text, out)
			}
		}
	}
}

func TestInitNamesWhatStopsIt(t *testing.T) {
	const worker = "-f " + samples + "celery-redis.yaml"
	for args, says := range map[string]string{
		"":                                          "give the NAME",
		"worker.yaml":                               "put -f before it",
		worker + " other":                           "called other",
		worker + " --longest-job soon":              "--longest-job",
		worker + " --max-wait soon":                 "--max-wait",
		worker + " --jobs-per-pod many":             "--jobs-per-pod",
		worker + " --source rq":                     "--source",
		worker + " --url-from-env redis://r":        "not its value",
		worker + " --url-from-env ABSENT":           "no such variable",
		worker + " --observe-only --max-replicas 3": "changes no limit",
		"-f " + samples + "refused/rq.yaml":         "it runs RQ",
		"-f " + samples + "refused/oauth.yaml":      "clientSecret",
		"-f " + samples + "sidekiq-hidden-command.yaml --longest-job 1h": "--drain-image",
	} {
		if out, status := execute(t, "init "+args); status == 0 || !strings.Contains(out, says) || strings.Contains(out, "apiVersion") {
			t.Errorf("init %s: status %d, want a failure that says %q:\n%s", args, status, says, out)
		}
	}
}
