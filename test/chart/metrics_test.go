package chart

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/busyhold/busyhold/test/testbed"
)

var metricName = regexp.MustCompile(`\b(busyhold|process|go)_[a-z_]*[a-z]\b`)

// needPods are served only for a workload that has pods. TestReportAndDashboardAgreeWithWhatRan, in e2e, queries them.
var needPods = []string{"busyhold_workload_trial_pod_seconds_total", "busyhold_workload_time_to_finish_seconds", "busyhold_trigger_oldest_job_seconds"}

func TestEveryMetricThatIsNamedIsServed(t *testing.T) {
	t.Parallel()
	scrape := scrapeAWorkingScaler(t)
	promtool(t, scrape, "check", "metrics")
	served := append(metricName.FindAllString(scrape, -1), needPods...)

	const manual = "docs/monitoring.md"
	named := map[string][]string{}
	for _, file := range []string{manual, "docs/troubleshooting.md", "deploy/helm/busyhold/files/alerts.yaml", "deploy/helm/busyhold/files/dashboard.json"} {
		text, err := os.ReadFile(filepath.Join(testbed.Root(t), file))
		if err != nil {
			t.Fatal(err)
		}
		if named[file] = metricName.FindAllString(string(text), -1); len(named[file]) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range named[file] {
			if !slices.Contains(served, name) {
				t.Errorf("%s names %s, which is not served", file, name)
			}
		}
	}
	for _, family := range regexp.MustCompile(`# TYPE (busyhold_\w+)`).FindAllStringSubmatch(scrape, -1) {
		if !slices.Contains(named[manual], family[1]) {
			t.Errorf("%s is served, but is not in %s", family[1], manual)
		}
	}
}

func scrapeAWorkingScaler(t *testing.T) string {
	t.Helper()
	// A job that has waited too long brings out the metrics about waiting.
	redis := testbed.StartRedis(t)
	redis.Do(t, "lpush", "queue:default", "{}")
	metadata := testbed.Metadata{"scalerAddress": "busyhold:9090", "source": "sidekiq", "url": redis.URL(), "maxWait": "1s", "longestJob": "1m"}
	busyhold := testbed.StartBusyhold(t, "--kubeconfig", sleepingWorkload(t, metadata))
	trigger := busyhold.Trigger(t, metadata)
	trigger.Ref.Name = "worker"
	trigger.Stays(2*time.Second, testbed.AtLeast(1))

	response, err := http.Get("http://" + busyhold.HTTP + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

// sleepingWorkload returns the kubeconfig of a stand-in for Kubernetes, without
// which some metrics are not served. It has one Deployment, with no pods, and
// denies the right to keep it awake.
func sleepingWorkload(t *testing.T, m testbed.Metadata) string {
	t.Helper()
	const meta = `"metadata": {"namespace": "default", "name": "worker"}`
	items := map[string]string{
		"deployments": `{` + meta + `, "spec": {"replicas": 0, "selector": {"matchLabels": {"app": "worker"}}}}`,
		"scaledobjects": fmt.Sprintf(`{%s, "spec": {"scaleTargetRef": {"name": "worker"}, "triggers": [
			{"type": "external", "metadata": {"scalerAddress": %q, "source": %q, "url": %q}}]}}`, meta, m["scalerAddress"], m["source"], m["url"]),
	}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPost: // a review of busyhold's rights
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "status": {"allowed": false}}`)
		case r.FormValue("sendInitialEvents") != "":
			http.Error(w, "list instead", http.StatusBadRequest)
		case r.FormValue("watch") != "":
			<-r.Context().Done()
		default:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "ThingList", "items": [%s]}`, items[path.Base(r.URL.Path)])
		}
	}))
	t.Cleanup(api.Close)

	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	text := strings.ReplaceAll(`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "URL"}}]}`, "URL", api.URL)
	if err := os.WriteFile(kubeconfig, []byte("---\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	return kubeconfig
}
