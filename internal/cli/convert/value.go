package convert

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/cli/yamledit"
)

// A value is a setting of a connection, by where it comes from. At most one field is set.
type value struct {
	text     string
	variable string
	// ref is a key that the worker has no variable for.
	ref manifest.KeyRef
	// elsewhere names a place that only KEDA can read.
	elsewhere string
}

func (v value) isSet() bool { return v != value{} }

// atHand reports whether a trigger can have the value with no change to the pods.
func (v value) atHand() bool { return v.ref == manifest.KeyRef{} && v.elsewhere == "" }

// isWrittenSecret is also true of what is not a variable's name, which may be the secret in its place.
func (v value) isWrittenSecret(key string) bool {
	if v.variable != "" {
		return !variableName.MatchString(v.variable)
	}
	isSecretKey := strings.Contains(strings.ToLower(key), "password")
	return v.text != "" && (isSecretKey || strings.ContainsAny(v.text, "@?"))
}

var (
	variableName      = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	variableReference = regexp.MustCompile(`\$\([\w.-]+\)`)
)

// see returns the value's contents, to compare and never to print. They are empty if they cannot be read.
func (c *converter) see(ctx context.Context, v value) string {
	switch {
	case v.ref.Name != "":
		return strings.TrimSpace(v.ref.Value(ctx, c.Scope))
	case v.variable == "" || c.Pod == nil:
		return v.text
	}
	text, _ := c.Pod.Variable(ctx, v.variable)
	return variableReference.ReplaceAllStringFunc(strings.TrimSpace(text), func(reference string) string {
		if inner, _ := c.Pod.Variable(ctx, strings.Trim(reference, "$()")); inner != "" {
			return inner
		}
		return reference
	})
}

// A Variable is one that the worker has to be given, for KEDA to pass its value to busyhold.
type Variable struct {
	Name string
	// Holds says in words what it is set to.
	Holds string

	text string
	ref  manifest.KeyRef
}

// YAML is the variable as an item of a container's env.
func (v Variable) YAML() yamledit.Map {
	item := yamledit.With("name", v.Name)
	if v.ref.Name == "" {
		return item.With("value", v.text)
	}
	field := "secretKeyRef"
	if v.ref.Kind == manifest.ConfigMapKind {
		field = "configMapKeyRef"
	}
	return item.With("valueFrom", yamledit.With(field, yamledit.With("name", v.ref.Name).With("key", v.ref.Key)))
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// addVariable gives it a name of busyhold's own, since a worker would act on one such as REDIS_URL.
func (c *converter) addVariable(ctx context.Context, t *Trigger, key string, v Variable) string {
	var taken []string
	if c.Pod != nil {
		taken = c.Pod.VariableNames(ctx)
	}
	for _, earlier := range c.variables {
		taken = append(taken, earlier.Name)
	}
	base := "BUSYHOLD_BROKER_" + strings.ToUpper(wordStart.ReplaceAllString(strings.TrimPrefix(key, "broker"), "${1}_$2"))
	v.Name = base
	for n := 2; slices.Contains(taken, v.Name); n++ {
		v.Name = base + "_" + strconv.Itoa(n)
	}
	c.variables, t.Variables = append(c.variables, v), append(t.Variables, v)
	return v.Name
}
