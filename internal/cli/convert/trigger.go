package convert

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/cli/yamledit"
	"github.com/busyhold/busyhold/internal/trigger"
)

const fromEnv = trigger.EnvSuffix

// A Trigger is a busyhold trigger as it should be.
type Trigger struct {
	Source trigger.SystemName
	Name   string
	Keys   map[string]string
	// Settings are what Keys mean, with a stand-in for each variable.
	Settings trigger.Settings
	// Variables are those that Keys name and the worker still lacks.
	Variables []Variable

	// Existing is its index, if the object has it already.
	Existing *int
	// From are the indexes of KEDA's triggers on its broker, and Replaces those that it makes needless.
	From, Replaces []int

	// Notes name what changes its meaning, or could not be seen.
	Notes []string
	// Obstacles name what keeps it from working. With any, it must not be used.
	Obstacles []string

	oldJobsPerPod string
}

func (t *Trigger) note(format string, args ...any) {
	t.Notes = appendNew(t.Notes, fmt.Sprintf(format, args...))
}

func (t *Trigger) block(format string, args ...any) {
	t.Obstacles = appendNew(t.Obstacles, fmt.Sprintf(format, args...))
}

// typed is the key as the trigger spells it, since any letter case works.
func (t *Trigger) typed(key string) string {
	for typed := range t.Keys {
		if strings.EqualFold(typed, key) {
			return typed
		}
	}
	return key
}

func (t *Trigger) get(key string) string { return strings.TrimSpace(t.Keys[t.typed(key)]) }

// set removes the key if the value is empty.
func (t *Trigger) set(key, value string) {
	if value == "" {
		delete(t.Keys, t.typed(key))
		return
	}
	t.Keys[t.typed(key)] = value
}

func (t *Trigger) retire(reason string, keys ...string) {
	for _, key := range keys {
		if t.get(key) != "" {
			t.note("%s is removed: %s.", key, reason)
			t.set(key, "")
		}
	}
}

func (t *Trigger) validate() {
	if len(t.Obstacles) > 0 {
		return
	}
	var err error
	if t.Settings, err = ParseUnresolved(t.Source, t.Keys, nil); err != nil {
		t.block("busyhold would refuse the trigger: %v.%s", err, flagHint(err))
	}
}

// flags are those of init that set a key.
var flags = map[string]string{"longestJob": "--longest-job", "maxWait": "--max-wait", "jobsPerPod": "--jobs-per-pod"}

func flagHint(err error) string {
	if fault, ok := errors.AsType[*trigger.Error](err); ok && flags[fault.Key] != "" {
		return " init sets that with " + flags[fault.Key] + "."
	}
	return ""
}

// lacks returns the queues that the trigger does not select.
func (t *Trigger) lacks(queues []string) []string {
	if t.Existing == nil && t.get("queues")+t.get("queuePattern") == "" {
		return queues
	}
	settings, _ := ParseUnresolved(t.Source, t.selection(), nil)
	return slices.DeleteFunc(slices.Clone(queues), settings.Query.Selects)
}

// learnsQueues reports whether it is a trigger of the user's that leaves its queues to the workers.
func (t *Trigger) learnsQueues() bool {
	settings, _ := ParseUnresolved(t.Source, t.selection(), nil)
	return t.Existing != nil && settings.LearnsQueues
}

// selection is the trigger with only the keys that choose its queues, which parse whatever else is amiss.
func (t *Trigger) selection() map[string]string {
	keys := map[string]string{"source": string(t.Source), "connection": "any"}
	for _, key := range []string{"queues", "queuePattern", "excludePattern", "listName", "queueName", "useRegex"} {
		if value := t.get(key); value != "" {
			keys[key] = value
		}
	}
	return keys
}

func (t *Trigger) addQueues(queues, patterns []string) {
	queues = t.lacks(queues)
	patterns = slices.DeleteFunc(slices.Clone(patterns), func(p string) bool { return strings.Contains(t.get("queuePattern"), p) })
	if len(queues)+len(patterns) == 0 {
		return
	}
	if t.Existing != nil {
		t.useOwnKeys()
	}
	for _, name := range queues {
		t.addQueue(name)
	}
	for _, pattern := range patterns {
		t.extend("queuePattern", "|", pattern)
	}
}

func (t *Trigger) addQueue(name string) {
	// The key queues would split or refuse such a name.
	if strings.Contains(name, ",") || t.Source != trigger.RabbitMQ && strings.ContainsAny(name, " *;") {
		t.extend("queuePattern", "|", regexp.QuoteMeta(name))
		return
	}
	t.extend("queues", ", ", name)
}

func (t *Trigger) extend(key, separator, item string) {
	t.set(key, strings.TrimPrefix(t.get(key)+separator+item, separator))
}

// anchored gives one of KEDA's patterns, which matches any part of a name in any case, as a queuePattern.
func anchored(pattern string) string { return "(?i:.*(?:" + pattern + ").*)" }

// useOwnKeys respells those of KEDA's keys that name only one queue, or that Celery does not take.
func (t *Trigger) useOwnKeys() {
	settings, err := ParseUnresolved(t.Source, t.Keys, nil)
	if err != nil {
		return // validate will report it
	}
	if t.get("queues") == "" {
		for _, name := range settings.Query.Queues {
			t.addQueue(name)
		}
	}
	if isTrue(t.get("useRegex")) {
		t.set("queuePattern", anchored(t.get("queueName")))
	}
	if t.get("listName") != "" && settings.Connection.KeyPrefix != "" {
		t.set("keyPrefix", settings.Connection.KeyPrefix)
	}
	if settings.JobsPerPodGiven {
		t.set("jobsPerPod", formatNumber(settings.JobsPerPod))
	}
	if settings.ActivationJobs > 0 {
		t.set("activationJobs", formatNumber(settings.ActivationJobs))
	}
	for _, key := range trigger.Lookup(t.Source).Keys {
		if key.Section == trigger.KEDAKeys {
			t.set(key.Name, "")
		}
	}
}

func (t *Trigger) switchToCelery() {
	t.useOwnKeys()
	t.Source = trigger.Celery
	t.set("source", string(t.Source))
	t.retire("for Celery a missing queue is an empty one", "missingQueue")
	t.note("source is now celery: by default Celery acknowledges a task before it runs, so RabbitMQ alone does not show it.")
}

// keyOrder is how keys are printed. Those that are not listed go where the "" is.
var keyOrder = []string{
	"scalerAddress", "source", "url", "url" + fromEnv, "", "queues", "queuePattern",
	"jobsPerPod", "activationJobs", "longestJob", "maxWait", "protectNodes", "scaleIn", "observeOnly",
}

// SortedKeys lists the keys as the manual does.
func (t *Trigger) SortedKeys() []string {
	rank := func(key string) int {
		if i := slices.Index(keyOrder, key); i >= 0 {
			return i
		}
		return slices.Index(keyOrder, "")
	}
	return slices.SortedFunc(maps.Keys(t.Keys), func(a, b string) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
	})
}

// YAML is the trigger as an item of spec.triggers.
func (t *Trigger) YAML(triggerType string) yamledit.Map {
	item := yamledit.With("type", triggerType)
	if t.Name != "" {
		item = item.With("name", t.Name)
	}
	var metadata yamledit.Map
	for _, key := range t.SortedKeys() {
		metadata = metadata.With(key, t.Keys[key])
	}
	return item.With("metadata", metadata)
}

func isTrue(text string) bool {
	set, _ := trigger.ParseBool(text)
	return set
}
