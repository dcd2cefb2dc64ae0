package kube

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/busyhold/busyhold/internal/policy"
)

// A Workload follows the ScaledObject of one name, with its target and pods.
// It is not safe for concurrent use.
type Workload struct {
	cluster         *Cluster
	namespace, name string

	target   targetRef
	scale    *scaleReader
	selector string
	pods     *feed[*Pod] // nil until the target first has pods
	endings  endings
	// replicaSets are those whose owner had to be asked for, by UID.
	replicaSets map[types.UID]*ownerLookup
}

// A WorkloadState is a workload at one moment.
type WorkloadState struct {
	// Object and Job are the ScaledObject and the ScaledJob of that name. Either may be nil.
	Object, Job *ScaledObject
	// Target is that of Object, and Pods are in the order of its Pods.
	Target policy.Target
	Pods   []*Pod
	// Template changes whenever the target's pod template does.
	Template uint64
	// Container names the worker's container as KEDA finds it. It is empty if
	// the ScaledObject names none, and the target is of a kind with no template to read.
	Container string
	// Err says why Target is unknown.
	Err error
}

// Open returns a workload that watches nothing until its first State.
func (c *Cluster) Open(namespace, name string) *Workload {
	return &Workload{cluster: c, namespace: namespace, name: name}
}

// Close ends the workload's watches.
func (w *Workload) Close() {
	w.closePods()
	if w.scale != nil {
		w.scale.close()
		w.scale = nil
	}
}

func (w *Workload) closePods() {
	if w.pods != nil {
		w.pods.stop()
		w.pods, w.replicaSets = nil, nil
	}
}

// State reads from memory, and starts any watch that it lacks.
func (w *Workload) State() WorkloadState {
	var v WorkloadState
	if v.Err = w.read(&v); v.Err != nil {
		if apierrors.IsForbidden(v.Err) {
			v.Err = fmt.Errorf("%w: %w", ErrNoAccess, v.Err)
		}
		v.Target, v.Pods = policy.Target{Unknown: v.Err.Error()}, nil
	}
	return v
}

var errNoObject = errors.New("no ScaledObject of this name has a busyhold trigger, or it is paused")

func (w *Workload) read(v *WorkloadState) error {
	s, err := w.cluster.scope(w.namespace)
	if s.jobs != nil {
		// However old the copy, a ScaledJob must not be mistaken for pods to hold.
		v.Job, _ = s.jobs.get(w.namespace, w.name)
	}
	if err != nil {
		return err
	}
	object, ok := s.objects.get(w.namespace, w.name)
	if !ok || !object.isAskedAbout() {
		w.Close()
		if errors.Is(s.jobs.err(), ErrPending) {
			return ErrPending
		}
		return errNoObject
	}
	v.Object = object

	if w.scale == nil || w.target != object.target {
		w.Close()
		w.target, w.scale = object.target, new(w.cluster.followScale(w.namespace, object.target))
	}
	scale, err := w.scale.read()
	if err != nil {
		return err
	}
	if v.Pods, err = w.readPods(scale); err != nil {
		return err
	}
	v.Target, v.Template = describe(w.target, scale, v.Pods), scale.template.digest
	v.Container = cmp.Or(object.container, scale.template.firstContainer)
	v.Target.MinReplicas, v.Target.MaxReplicas = object.MinReplicas, object.MaxReplicas
	return nil
}

func (w *Workload) readPods(s *scale) ([]*Pod, error) {
	if s.selector == "" {
		return nil, fmt.Errorf("%s %q does not say which pods are its own", w.target.kind, w.target.name)
	}
	if s.selector != w.selector {
		w.closePods()
		w.selector = s.selector
	}
	if w.pods == nil {
		if s.wanted == 0 && s.existing == 0 {
			return nil, nil
		}
		w.pods = startFeed(w.cluster, corev1.SchemeGroupVersion.WithResource("pods"), w.namespace, s.selector, w.endings.trim)
	}
	if err := w.pods.err(); err != nil {
		return nil, err
	}
	pods := slices.DeleteFunc(w.pods.list(), func(p *Pod) bool { return p.finished || !w.owns(s, p) })
	slices.SortFunc(pods, func(a, b *Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods, nil
}

func describe(ref targetRef, s *scale, pods []*Pod) policy.Target {
	t := policy.Target{Replicas: s.wanted, Rollout: s.rollout, Pods: make([]policy.Pod, len(pods))}
	if ref.resource != deployments {
		t.NoReplicaSet = "the target is a " + ref.kind + ", and only a Deployment chooses pods by their deletion cost"
	}
	owner := ""
	for i, p := range pods {
		t.Pods[i] = p.state
		// The pods show a rollout a moment before the target's status does.
		if !p.state.Terminating {
			owner = cmp.Or(owner, p.ownerName)
			t.Rollout = t.Rollout || p.ownerName != owner
		}
	}
	return t
}
