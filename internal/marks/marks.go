// Package marks maps [policy.Marks] to and from a pod's annotations.
//
// The annotations that Kubernetes and the node autoscalers act on are shared
// with the user. So one more, [Key], records what busyhold wrote and what was
// there before, and that record is all that is needed to undo it.
package marks

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/busyhold/busyhold/internal/policy"
)

// The annotations that busyhold writes.
const (
	Key          = "busyhold/marks"
	DeletionCost = "controller.kubernetes.io/pod-deletion-cost"
	SafeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	DoNotDisrupt = "karpenter.sh/do-not-disrupt"
)

const version = 1

var shared = []string{DeletionCost, SafeToEvict, DoNotDisrupt}

// An Owner is on whose behalf a pod was marked.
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

// Annotations are those of a pod's annotations that matter here.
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

// record returns the entries that still stand. One that someone has changed
// since is theirs now, and so is everything if the record cannot be read.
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

// Marks returns those of ours that are in force.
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

// Changes returns what to patch for the pod to carry want, with nil for an
// annotation to remove. Wanting no marks restores the pod as the user had it.
func (a Annotations) Changes(owner Owner, want policy.Marks) map[string]*string {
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
	final := map[string]*string{Key: nil}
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
		current, present := a[key]
		return present == (value != nil) && (value == nil || *value == current)
	})
	return final
}

func (a Annotations) lookup(key string) *string {
	if value, ok := a[key]; ok {
		return &value
	}
	return nil
}
