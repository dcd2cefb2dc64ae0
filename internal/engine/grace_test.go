package engine

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/trigger"
)

// podThatRuns has a container for each command, and the default grace period.
func podThatRuns(commands ...[]string) *kube.WorkloadState {
	var spec corev1.PodSpec
	for _, command := range commands {
		spec.Containers = append(spec.Containers, corev1.Container{Command: command})
	}
	return &kube.WorkloadState{Pods: []*kube.Pod{{Containers: podspec.Read(&spec)}}}
}

func TestCelerysSlotsComeFromItsCommandLines(t *testing.T) {
	four, unsaid := []string{"celery", "worker", "-c", "4"}, []string{"celery", "worker"}
	celery := &tracked{settings: trigger.Settings{Source: trigger.Celery}}
	for want, state := range map[int]*kube.WorkloadState{4: podThatRuns(four), 8: podThatRuns(four, four), 0: podThatRuns(four, unsaid)} {
		if got := celery.slotsBySpec(state); got != want {
			t.Errorf("got %d slots, want %d", got, want)
		}
	}
}

func TestShortGracePeriodIsNoWarningWhileThePodsAreReplaced(t *testing.T) {
	sidekiq := &tracked{workload: &workload{}, settings: trigger.Settings{Source: trigger.Sidekiq, LongestJob: time.Hour}}
	state := podThatRuns([]string{"sidekiq"})
	for _, state.Target.Rollout = range []bool{false, true} {
		if grace := sidekiq.grace(state); grace.Covers || (grace.Fix == "") != state.Target.Rollout {
			t.Errorf("in a rollout: %t; got %+v", state.Target.Rollout, grace)
		}
	}
}
