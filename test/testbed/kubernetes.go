package testbed

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

// SleepingWorkload returns the kubeconfig of a stand-in for Kubernetes, without
// which some metrics are not served. It has one Deployment, with no pods, and
// denies the right to keep it awake.
func SleepingWorkload(tb testing.TB, m Metadata) string {
	tb.Helper()
	metadata, err := json.Marshal(m)
	must(tb, err)
	const meta = `"metadata": {"namespace": "default", "name": "worker"}`
	items := map[string]string{
		"deployments": `{` + meta + `, "spec": {"replicas": 0, "selector": {"matchLabels": {"app": "worker"}}}}`,
		"scaledobjects": fmt.Sprintf(`{%s, "spec": {"scaleTargetRef": {"name": "worker"}, "triggers": [
			{"type": "external", "metadata": %s}]}}`, meta, metadata),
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
	tb.Cleanup(api.Close)

	kubeconfig := filepath.Join(tb.TempDir(), "kubeconfig")
	text := strings.ReplaceAll(`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "URL"}}]}`, "URL", api.URL)
	if err := os.WriteFile(kubeconfig, []byte("---\n"+text), 0o600); err != nil {
		tb.Fatal(err)
	}
	return kubeconfig
}
