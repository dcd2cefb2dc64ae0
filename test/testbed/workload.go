package testbed

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

// A Pod stands for a worker's pod. Sidekiq and Celery workers are matched to it by its name, and RabbitMQ's by its address.
type Pod struct{ Name, IP string }

// StartWorkload runs a busyhold that sees a Deployment with these pods, all Ready, and returns its trigger.
//
// Only the brokers are real here. Kubernetes is a stand-in in which nothing ever changes. It refuses every
// write, so busyhold cannot choose which pods go, and keeps them all while it has to keep one.
func StartWorkload(tb testing.TB, pods []Pod, metadata ...Metadata) *Trigger {
	tb.Helper()
	merged := Metadata{}
	for _, m := range append(metadata, Metadata{"scalerAddress": "busyhold:9090"}) {
		maps.Copy(merged, m)
	}
	trigger := StartBusyhold(tb, "--kubeconfig="+Kubeconfig(tb, pods, merged)).Trigger(tb, merged)
	trigger.Ref.Name = "worker"
	return trigger
}

// Kubeconfig starts the stand-in of [StartWorkload], with the ScaledObject default/worker, and returns its kubeconfig.
func Kubeconfig(tb testing.TB, pods []Pod, metadata Metadata) string {
	tb.Helper()
	objects := workloadObjects(pods, metadata)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch resource := path.Base(r.URL.Path); {
		case r.Method != http.MethodGet:
			http.Error(w, "the stand-in takes no writes", http.StatusForbidden)
		case r.FormValue("sendInitialEvents") != "":
			http.Error(w, "list instead", http.StatusBadRequest)
		case r.FormValue("watch") != "":
			w.Header().Set("Content-Type", "application/json")
			_ = http.NewResponseController(w).Flush() // a client that has gone needs no answer
			<-r.Context().Done()
		default:
			kind := cmp.Or(map[string]string{"pods": "PodList"}[resource], "ThingList")
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(JSON{"apiVersion": "v1", "kind": kind, "items": append([]JSON{}, objects[resource]...)})
		}
	}))
	tb.Cleanup(api.Close)

	kubeconfig := filepath.Join(tb.TempDir(), "kubeconfig")
	text := strings.ReplaceAll(`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "URL"}}]}`, "URL", api.URL)
	must(tb, os.WriteFile(kubeconfig, []byte("---\n"+text), 0o600))
	return kubeconfig
}

func workloadObjects(pods []Pod, metadata Metadata) map[string][]JSON {
	meta, labels := JSON{"namespace": "default", "name": "worker", "uid": "worker"}, JSON{"app": "worker", "pod-template-hash": "1"}
	spec := JSON{"containers": []JSON{{"name": "worker"}}}
	objects := map[string][]JSON{
		"deployments": {{
			"metadata": meta,
			"spec":     JSON{"replicas": len(pods), "selector": JSON{"matchLabels": JSON{"app": "worker"}}, "template": JSON{"spec": spec}},
			"status":   JSON{"replicas": len(pods), "updatedReplicas": len(pods)},
		}},
		"scaledobjects": {{
			"metadata": meta,
			"spec":     JSON{"scaleTargetRef": JSON{"name": "worker"}, "triggers": []JSON{{"type": "external", "metadata": metadata}}},
		}},
	}
	for _, pod := range pods {
		owner := JSON{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "worker-1", "uid": "worker-1", "controller": true}
		objects["pods"] = append(objects["pods"], JSON{
			"metadata": JSON{"namespace": "default", "name": pod.Name, "uid": pod.Name, "labels": labels, "ownerReferences": []JSON{owner}},
			"spec":     JSON{"nodeName": "node", "containers": spec["containers"]},
			"status": JSON{
				"phase": "Running", "podIPs": []JSON{{"ip": pod.IP}}, "conditions": []JSON{{"type": "Ready", "status": "True"}},
				"containerStatuses": []JSON{{"name": "worker", "ready": true, "state": JSON{"running": JSON{}}}},
			},
		})
	}
	return objects
}
