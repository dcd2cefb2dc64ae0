package kube

import (
	"maps"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/jobsystem"
	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/trigger"
)

// A Trigger is a busyhold trigger as the manifest has it.
type Trigger struct {
	// Index is its position among all of the object's triggers.
	Index int
	// Observes means that it has observeOnly set, and so has no use for any annotation.
	Observes bool
	metadata map[string]string
}

// ourTriggers returns an object's distinct busyhold triggers.
func ourTriggers(all []keda.Trigger) (ours []Trigger) {
	for i, t := range all {
		metadata := t.Metadata()
		repeats := slices.ContainsFunc(ours, func(other Trigger) bool { return maps.Equal(other.metadata, metadata) })
		if jobsystem.Builtin.IsOurs(t.Type, metadata) && !repeats {
			ours = append(ours, Trigger{Index: i, Observes: jobsystem.Builtin.Observes(metadata), metadata: metadata})
		}
	}
	return ours
}

// Sends reports whether KEDA would send this metadata for the trigger. It
// replaces the value of a FromEnv key, or drops the key.
func (t Trigger) Sends(metadata map[string]string) bool {
	shared := 0
	for key, want := range t.metadata {
		got, sent := metadata[key]
		if sent {
			shared++
		}
		if !strings.HasSuffix(key, trigger.EnvSuffix) && (!sent || got != want) {
			return false
		}
	}
	return shared == len(metadata)
}
