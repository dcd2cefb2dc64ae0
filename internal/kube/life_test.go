package kube

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/record"
)

func TestLifeIsThatOfTheWorkersContainers(t *testing.T) {
	at := time.Unix(1_000_000, 0)
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	killed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled", FinishedAt: metav1.NewTime(at)}}
	exit := record.Exit{At: at, Code: 137, OOMKilled: true}
	alone := exit
	alone.Alone = true

	for name, c := range map[string]struct {
		containers []corev1.ContainerStatus
		want       record.Life
	}{
		"a sidecar exits":     {[]corev1.ContainerStatus{{Name: "a", State: running}, {Name: "proxy", State: killed}}, record.Life{Running: true}},
		"the worker exits":    {[]corev1.ContainerStatus{{Name: "a", State: killed}, {Name: "proxy", State: running}}, record.Life{Exit: exit}},
		"it has restarted":    {[]corev1.ContainerStatus{{Name: "a", State: running, LastTerminationState: killed}}, record.Life{Running: true, Exit: exit}},
		"another worker runs": {[]corev1.ContainerStatus{{Name: "a", State: killed}, {Name: "b", State: running}}, record.Life{Running: true, Exit: alone}},
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: c.containers}}
		if got := lifeOf(pod, []podspec.Worker{{Name: "a"}, {Name: "b"}}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
