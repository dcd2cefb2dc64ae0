package policy

import (
	"slices"
	"time"
)

// A Target is what Kubernetes says about the workload that a trigger scales.
type Target struct {
	// Unknown says why Kubernetes cannot tell us about the workload. If it is
	// set, no other field is.
	Unknown string
	// Job marks a ScaledJob, which has no replicas to keep.
	Job bool

	// Replicas is the number asked for, not the number running.
	Replicas int
	// MinReplicas and MaxReplicas are the ScaledObject's bounds.
	MinReplicas, MaxReplicas int
	Rollout                  bool
	// NoReplicaSet says why deletion costs mean nothing to this kind of workload.
	NoReplicaSet string
	// PatchError says why marks cannot be stored at the moment.
	PatchError string
	Pods       []Pod
}

func (t *Target) known() bool { return t.Unknown == "" && !t.Job }

// leaving reports whether a pod is on its way out, so that its work counts for nothing.
func (t *Target) leaving(p *Pod) bool { return p.Terminating || t.Replicas == 0 }

// mayWork reports whether a pod is here to stay, and may have a worker. Its
// status is late, so even a pending one may.
func (t *Target) mayWork(p *Pod) bool { return !t.leaving(p) && p.Phase != Unscheduled }

// runs reports whether a pod is here to stay, and has a container running.
func (t *Target) runs(p *Pod) bool { return !t.leaving(p) && p.Phase >= NotReady }

func (t *Target) mayHaveWorkers() bool {
	for i := range t.Pods {
		if t.mayWork(&t.Pods[i]) {
			return true
		}
	}
	return !t.known() || t.lacksPods()
}

// lacksPods reports whether fewer pods were found than there are replicas. The
// others may not exist yet, or may be running where we do not look.
func (t *Target) lacksPods() bool {
	found := 0
	for i := range t.Pods {
		if !t.Pods[i].Terminating {
			found++
		}
	}
	return found < t.Replicas
}

// rulesOutHost reports whether every pod is known, and none has that hostname.
func (t *Target) rulesOutHost(host string) bool {
	if !t.known() || t.lacksPods() {
		return false
	}
	return !slices.ContainsFunc(t.Pods, func(p Pod) bool { return p.Hostname == host })
}

// A Pod is one pod of a [Target].
type Pod struct {
	Name, UID string
	// Hostname and IPs are what a broker would see, and are empty where they
	// do not tell this pod from others.
	Hostname string
	IPs      []string

	Created     time.Time
	Phase       Phase
	Terminating bool
	// Restarts grows whenever one of its containers stops.
	Restarts int

	// Cost is its deletion cost, whoever set it.
	Cost int
	// Marks are those of ours that it carries.
	Marks Marks
}

// Phase is how far a pod has come. A ReplicaSet removes pods in this order,
// and looks at their deletion cost only within a phase.
type Phase int

// The phases of a pod.
const (
	Unscheduled Phase = iota
	Pending
	// Stopped pods have run, but none of their containers does now.
	Stopped
	NotReady
	Ready
)
