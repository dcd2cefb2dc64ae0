package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// connect watches the namespace shop of an API server that holds the objects
// given for each resource, and a ReplicaSet under each other name.
func connect(t *testing.T, objects map[string]string) *Cluster {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.FormValue("sendInitialEvents") != "":
			w.WriteHeader(http.StatusUnprocessableEntity) // as a server that does not stream lists
		case r.FormValue("watch") != "":
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case path.Base(path.Dir(r.URL.Path)) == "replicasets":
			fmt.Fprint(w, objects[path.Base(r.URL.Path)])
		default:
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "List", "items": [%s]}`, objects[path.Base(r.URL.Path)])
		}
	}))
	t.Cleanup(server.Close)
	c, err := Connect(&rest.Config{Host: server.URL}, []string{"shop"}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// The workload is left open, so the check for leaks shows that closing the cluster ends its watches.
func TestWorkloadIsFollowedFromItsScaledObjectToItsPods(t *testing.T) {
	w := connect(t, map[string]string{
		"scaledobjects": `{"kind": "ScaledObject", "metadata": {"namespace": "shop", "name": "jobs"}, "spec": {
			"scaleTargetRef": {"name": "worker"}, "triggers": [{"type": "external", "metadata": {"source": "sidekiq", "queues": "a<b"}}]}}`,
		"deployments": `{"kind": "Deployment", "metadata": {"namespace": "shop", "name": "worker"},
			"spec": {"replicas": 2, "selector": {"matchLabels": {"app": "worker"}},
			"template": {"spec": {"containers": [{"name": "sidekiq"}, {"name": "proxy"}]}}}}`,
		"pods": `{"kind": "Pod", "metadata": {"namespace": "shop", "name": "worker-7d9f-a",
			"ownerReferences": [{"controller": true, "kind": "ReplicaSet", "name": "worker-7d9f"}]}}`,
	}).Open("shop", "jobs")

	var v WorkloadState
	err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		v = w.State()
		return !errors.Is(v.Err, ErrPending), nil
	})
	if err := errors.Join(err, v.Err); err != nil {
		t.Fatal(err)
	}
	if v.Target.Replicas != 2 || len(v.Pods) != 1 || v.Container != "sidekiq" || !v.Object.Triggers[0].Sends(map[string]string{"source": "sidekiq", "queues": "a<b"}) {
		t.Errorf("got %+v of %+v", v.Target, v.Object)
	}
}

func TestNamespaceThatIsNotWatchedHasNoAccess(t *testing.T) {
	if v := connect(t, nil).Open("billing", "jobs").State(); !errors.Is(v.Err, ErrNoAccess) || v.Target.Unknown == "" {
		t.Errorf("got %+v", v)
	}
}
