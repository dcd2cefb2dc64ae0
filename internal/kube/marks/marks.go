// Package marks reads and writes busyhold's annotations: [policy.Marks] on pods,
// and the one that keeps a workload awake on ScaledObjects.
//
// Users may set the same annotations. So busyhold adds one of its own, [Key] or
// [AwakeKey], which records all that is needed to undo what it wrote.
package marks

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"k8s.io/utils/ptr"

	"github.com/busyhold/busyhold/internal/policy"
)

// The annotations that busyhold writes on a pod.
const (
	Key          = "busyhold/marks"
	DeletionCost = "controller.kubernetes.io/pod-deletion-cost"
	SafeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	DoNotDisrupt = "karpenter.sh/do-not-disrupt"
)

const version = 1

// A Patch holds new values for annotations, with nil for one to remove.
type Patch map[string]*string

// shared are the annotations of a pod that users may set too.
var shared = []string{DeletionCost, SafeToEvict, DoNotDisrupt}

// An Owner is the ScaledObject for which an annotation was written.
type Owner struct {
	ScaledObject string `json:"scaledObject"`
	// Target is kind/name. Once the ScaledObject scales something else, the marks are void.
	Target string `json:"target"`
}

type record struct {
	Version int `json:"version"`
	Owner
	Set map[string]entry `json:"set"`
}

type entry struct {
	Value string  `json:"value"`
	Was   *string `json:"was,omitempty"`
}

// Annotations are the annotations of a pod that busyhold may write.
type Annotations map[string]string

// Of picks them from all of a pod's annotations.
func Of(all map[string]string) Annotations {
	var a Annotations
	for key, value := range all {
		if key == Key || slices.Contains(shared, key) {
			if a == nil {
				a = Annotations{}
			}
			a[key] = value
		}
	}
	return a
}

// record returns the record of the annotations that are still as busyhold wrote
// them. One that has been changed since belongs to the user, as do all of them
// if the record cannot be read.
func (a Annotations) record() record {
	var r record
	if err := json.Unmarshal([]byte(a[Key]), &r); err != nil {
		return record{Version: r.Version}
	}
	maps.DeleteFunc(r.Set, func(key string, e entry) bool {
		value, ok := a[key]
		return !ok || value != e.Value || key == Key
	})
	return r
}

// Owner returns who marked the pod, if anyone did.
func (a Annotations) Owner() (Owner, bool) {
	_, marked := a[Key]
	return a.record().Owner, marked
}

// Cost returns the pod's deletion cost, whoever set it.
func (a Annotations) Cost() int {
	cost, _ := strconv.Atoi(a[DeletionCost]) // Kubernetes, too, takes anything else as 0
	return cost
}

// Marks returns the marks that busyhold has put on the pod.
func (a Annotations) Marks() policy.Marks {
	set := a.record().Set
	var m policy.Marks
	if _, ours := set[DeletionCost]; ours {
		m.Cost = a.Cost()
	}
	_, evict := set[SafeToEvict]
	_, disrupt := set[DoNotDisrupt]
	m.Pin = evict || disrupt
	return m
}

// Changes returns the patch that gives the pod the wanted marks. Wanting none
// restores the pod as the user had it.
func (a Annotations) Changes(owner Owner, want policy.Marks) Patch {
	old := a.record()
	if old.Version > version {
		return nil // only the newer busyhold that wrote it knows how to undo it
	}
	values := map[string]string{}
	if want.Cost != 0 {
		values[DeletionCost] = strconv.Itoa(want.Cost)
	}
	if want.Pin {
		values[SafeToEvict], values[DoNotDisrupt] = "false", "true"
	}

	next := record{Version: version, Owner: owner, Set: map[string]entry{}}
	final := Patch{Key: nil}
	for _, key := range shared {
		users := a.lookup(key)
		if e, ours := old.Set[key]; ours {
			users = e.Was
		}
		final[key] = users
		if value, wanted := values[key]; wanted {
			final[key], next.Set[key] = &value, entry{Value: value, Was: users}
		}
	}
	if len(next.Set) > 0 {
		text, _ := json.Marshal(next) // strings and numbers always encode
		final[Key] = new(string(text))
	}
	maps.DeleteFunc(final, func(key string, value *string) bool {
		return ptr.Equal(a.lookup(key), value) // unchanged
	})
	return final
}

func (a Annotations) lookup(key string) *string {
	if value, ok := a[key]; ok {
		return &value
	}
	return nil
}
