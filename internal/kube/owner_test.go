package kube

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func ownedBy(name, kind, owner string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "X", "metadata": {"namespace": "shop", "name": %q,
		"ownerReferences": [{"controller": true, "kind": %q, "name": %q, "uid": "uid-%[3]s"}]}}`, name, kind, owner)
}

func TestPodsAreFoundByTheirOwnersAmongAllThatTheSelectorMatches(t *testing.T) {
	pods := strings.Join([]string{
		ownedBy("created", "ReplicaSet", "worker-7d9f"),
		ownedBy("adopted", "ReplicaSet", "sidekiq-7d9f"),
		ownedBy("namesake", "ReplicaSet", "worker-low-7d9f"),
		ownedBy("migration", "Job", "worker-migrate"),
		ownedBy("worker-0", "StatefulSet", "worker"),
	}, ",")
	const target = `{"kind": "X", "metadata": {"namespace": "shop", "name": "worker", "uid": "uid-worker"},
		"spec": {"replicas": 2, "selector": {"matchLabels": {"app": "worker"}}}}`

	for kind, want := range map[string]string{
		"Deployment": "adopted created", "deployment": "adopted created", "StatefulSet": "worker-0", "statefulset": "worker-0",
	} {
		t.Run(kind, func(t *testing.T) {
			w := connect(t, map[string]string{
				"scaledobjects": `{"kind": "ScaledObject", "metadata": {"namespace": "shop", "name": "jobs"}, "spec": {
					"scaleTargetRef": {"kind": "` + kind + `", "name": "worker"}, "triggers": [{"type": "external", "metadata": {"source": "sidekiq"}}]}}`,
				"deployments": target, "statefulsets": target, "pods": pods,
				"sidekiq-7d9f":    ownedBy("sidekiq-7d9f", "Deployment", "worker"),
				"worker-low-7d9f": ownedBy("worker-low-7d9f", "Deployment", "worker-low"),
			}).Open("shop", "jobs")

			var found []string
			err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, 20*time.Second, true, func(context.Context) (bool, error) {
				found = nil
				for _, p := range w.State().Pods {
					found = append(found, p.Name)
				}
				return strings.Join(found, " ") == want, nil
			})
			if err != nil {
				t.Errorf("found %q, want %q", found, want)
			}
		})
	}
}
