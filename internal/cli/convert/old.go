package convert

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/kube/keda"
)

// An oldTrigger is one of KEDA's. It remembers which keys were read, so that the rest can be named.
type oldTrigger struct {
	keda.Trigger

	index      int
	keys       map[string]string
	parameters map[string]value
	taken      map[string]bool
	// unreadAuth says why its TriggerAuthentication could not be read.
	unreadAuth error
}

func (c *converter) readOld(ctx context.Context, index int) *oldTrigger {
	spec := c.Triggers[index]
	old := &oldTrigger{Trigger: spec, index: index, keys: spec.Metadata(), parameters: map[string]value{}, taken: map[string]bool{}}
	parameters, err := manifest.Parameters(ctx, c.Scope, spec)
	old.unreadAuth = err
	for _, p := range parameters {
		old.parameters[p.Name] = c.valueOf(p)
	}
	return old
}

// valueOf prefers a variable that the worker has to the Secret behind it.
func (c *converter) valueOf(p manifest.Parameter) value {
	if c.Pod == nil || p.Elsewhere != "" {
		return value{variable: p.Variable, ref: p.Ref, elsewhere: p.Elsewhere}
	}
	if p.Variable != "" {
		container := cmp.Or(p.Container, c.Pod.Spec.Containers[0].Name)
		if read := c.Pod.EnvContainer(); read != nil && read.Name != container {
			return value{elsewhere: "a variable of container " + container}
		}
		return value{variable: p.Variable}
	}
	if name := c.Pod.VariableFor(p.Ref); name != "" {
		return value{variable: name}
	}
	return value{ref: p.Ref}
}

func (o *oldTrigger) take(keys ...string) {
	for _, key := range keys {
		o.taken[key] = true
	}
}

func (o *oldTrigger) text(key string) string {
	o.take(key)
	return strings.TrimSpace(o.keys[key])
}

// A place is one of the three in which KEDA looks for a setting.
type place func(o *oldTrigger, name string) value

func inMetadata(o *oldTrigger, name string) value { return value{text: o.text(name)} }
func inEnv(o *oldTrigger, name string) value      { return value{variable: o.text(name + fromEnv)} }
func inAuth(o *oldTrigger, name string) value     { return o.parameters[name] }

// find looks for a setting as KEDA does: in each place in turn, under each of its names.
func (o *oldTrigger) find(names string, places ...place) (found value) {
	for _, look := range places {
		for name := range strings.FieldsSeq(names) {
			found = cmp.Or(found, look(o, name))
		}
	}
	return found
}

// untaken lists the keys that nothing has read.
func (o *oldTrigger) untaken() (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(o.keys)) {
		switch {
		case o.taken[key], strings.TrimSpace(o.keys[key]) == "":
		case variableName.MatchString(key):
			keys = append(keys, key)
		default:
			keys = append(keys, "A key") // a slip in the YAML can turn a URL, and its password, into a key
		}
	}
	return keys
}
