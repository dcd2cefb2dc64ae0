package kube

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/busyhold/busyhold/internal/kube/marks"
	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/trigger"
)

// maxHostname is where the kubelet cuts a pod's hostname.
const maxHostname = 63

// A Pod is what busyhold keeps of a pod.
type Pod struct {
	Ref
	Marks marks.Annotations

	containers podspec.Containers
	// onlyContainer is the name of its container, if it has just one.
	onlyContainer string
	life          podLife

	state                policy.Pod
	finished             bool
	ownerKind, ownerName string
	ownerUID             types.UID
}

// Terminating reports whether the pod has been told to stop.
func (p *Pod) Terminating() bool { return p.state.Terminating }

// Workers returns the containers that run the system's jobs, or none if that cannot be told. container is
// [WorkloadState.Container]. The pod's own first container will not do, since a proxy may have been injected ahead.
func (p *Pod) Workers(container string, system trigger.SystemName) []podspec.Worker {
	return p.containers.Workers(cmp.Or(p.onlyContainer, container), system)
}

func trimPod(full *corev1.Pod) *Pod {
	p := &Pod{
		Ref:      RefOf(&full.ObjectMeta),
		Marks:    marks.Of(full.Annotations),
		finished: full.Status.Phase == corev1.PodSucceeded || full.Status.Phase == corev1.PodFailed,
	}
	if owner := metav1.GetControllerOfNoCopy(full); owner != nil {
		p.ownerKind, p.ownerName, p.ownerUID = owner.Kind, owner.Name, owner.UID
	}
	p.state = policy.Pod{
		Name: full.Name, UID: string(full.UID), Phase: phase(full), Terminating: full.DeletionTimestamp != nil,
		Created: full.CreationTimestamp.Time, Cost: p.Marks.Cost(), Marks: p.Marks.Marks(),
	}
	p.containers, p.life = podspec.Read(&full.Spec), lifeOf(full)
	if len(full.Spec.Containers) == 1 {
		p.onlyContainer = full.Spec.Containers[0].Name
	}
	for _, c := range full.Status.ContainerStatuses {
		p.state.Restarts += int(c.RestartCount)
		// The count grows only once the container runs again.
		if c.State.Terminated != nil || (c.State.Waiting != nil && c.LastTerminationState.Terminated != nil) {
			p.state.Restarts++
		}
	}
	// On the host's network, the name and the address are the node's.
	if !full.Spec.HostNetwork {
		hostname := cmp.Or(full.Spec.Hostname, full.Name)
		p.state.Hostname = strings.TrimRight(hostname[:min(len(hostname), maxHostname)], "-.")
		for _, ip := range full.Status.PodIPs {
			p.state.IPs = append(p.state.IPs, ip.IP)
		}
	}
	return p
}

func phase(pod *corev1.Pod) policy.Phase {
	switch {
	case pod.Spec.NodeName == "":
		return policy.Unscheduled
	case pod.Status.Phase == corev1.PodPending:
		return policy.Pending
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return policy.Ready
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		if c.State.Running != nil {
			return policy.NotReady
		}
	}
	return policy.Stopped
}
