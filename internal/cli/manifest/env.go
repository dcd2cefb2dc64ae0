package manifest

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/busyhold/busyhold/internal/kube/keda"
)

// keySet is a Secret or ConfigMap. Its values stay raw, so that no decoding error quotes one.
type keySet struct {
	Data       map[string]json.RawMessage `json:"data"`
	StringData map[string]json.RawMessage `json:"stringData"`
}

// A NoValueError says why KEDA will certainly find no value for a variable.
type NoValueError struct{ Why, Fix string }

func (e NoValueError) Error() string { return e.Why }

// Variable looks a variable up as KEDA does: in the template, and not in a running
// pod. An empty value with no error means that it exists but cannot be read.
func (p *Pod) Variable(ctx context.Context, name string) (string, error) {
	container, containerName := p.EnvContainer(), p.envContainerName
	if container == nil {
		return "", NoValueError{
			fmt.Sprintf("envSourceContainerName is %s, and the pod has no such container", containerName),
			"Set envSourceContainerName to the worker's container.",
		}
	}
	for _, v := range slices.Backward(container.Env) {
		if v.Name == name {
			return p.findValue(ctx, v)
		}
	}
	var unreadable error // from a source that may hold the variable
	for _, source := range slices.Backward(container.EnvFrom) {
		key, ok := strings.CutPrefix(name, source.Prefix)
		var value string
		var err error
		switch {
		case ok && source.SecretRef != nil:
			value, err = findKey(ctx, p.scope, SecretKind, source.SecretRef.Name, key)
		case ok && source.ConfigMapRef != nil:
			value, err = findKey(ctx, p.scope, ConfigMapKind, source.ConfigMapRef.Name, key)
		default:
			continue
		}
		switch _, certain := errors.AsType[NoValueError](err); {
		case err == nil && unreadable != nil:
			return "", nil // a later source may override it
		case err == nil:
			return value, nil
		case !certain:
			unreadable = err
		}
	}
	if unreadable != nil {
		return "", unreadable
	}
	return "", NoValueError{
		fmt.Sprintf("container %s has no such variable", containerName),
		"Define the variable in the worker's env or envFrom. KEDA reads only the first container, unless envSourceContainerName names another.",
	}
}

func (p *Pod) findValue(ctx context.Context, v corev1.EnvVar) (value string, err error) {
	const giveValue = "Give the variable a value, a secretKeyRef or a configMapKeyRef."
	switch from := v.ValueFrom; {
	case v.Value != "":
		value = v.Value
	case from == nil:
		err = NoValueError{"that variable is empty", giveValue}
	case from.SecretKeyRef != nil:
		value, err = findKey(ctx, p.scope, SecretKind, from.SecretKeyRef.Name, from.SecretKeyRef.Key)
	case from.ConfigMapKeyRef != nil:
		value, err = findKey(ctx, p.scope, ConfigMapKind, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key)
	default:
		err = NoValueError{"that variable gets its value only in a running pod", giveValue}
	}
	if errors.Is(err, ErrNotInFiles) {
		return "", nil // Secrets are seldom kept with the manifests.
	}
	return value, err
}

func findKey(ctx context.Context, scope Scope, kind schema.GroupVersionKind, name, key string) (string, error) {
	keys, err := Get[keySet](ctx, scope, kind, name)
	switch {
	case errors.Is(err, ErrNotFound):
		return "", NoValueError{err.Error(), fmt.Sprintf("Create the %s, or correct its name in the variable's valueFrom.", kind.Kind)}
	case err != nil:
		return "", err
	}
	if value := keda.Scalar(keys.StringData[key]); value != "" {
		return value, nil
	}
	value := keda.Scalar(keys.Data[key])
	if value == "" {
		return "", NoValueError{
			fmt.Sprintf("%s %s has no value for %s", kind.Kind, name, key),
			fmt.Sprintf("Correct the key in the variable's valueFrom, or add it to the %s.", kind.Kind),
		}
	}
	if kind != SecretKind {
		return value, nil
	}
	if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
		return string(decoded), nil
	}
	return "", nil // encrypted, or a placeholder
}

// VariableFor returns the name of a variable that is set to a key of a Secret or ConfigMap, or "".
func (p *Pod) VariableFor(ref KeyRef) string {
	container := cmp.Or(p.EnvContainer(), &corev1.Container{})
	for _, v := range container.Env {
		if v.ValueFrom != nil && keyRefOf(v.ValueFrom) == ref {
			return v.Name
		}
	}
	for _, source := range container.EnvFrom {
		name := source.Prefix + ref.Key
		overridden := slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name })
		if kind, object := objectOf(source); kind == ref.Kind && object == ref.Name && !overridden {
			return name
		}
	}
	return ""
}

// VariableNames lists the variables in env, and those of each envFrom that can be read.
func (p *Pod) VariableNames(ctx context.Context) (names []string) {
	container := cmp.Or(p.EnvContainer(), &corev1.Container{})
	for _, v := range container.Env {
		names = append(names, v.Name)
	}
	for _, source := range container.EnvFrom {
		kind, name := objectOf(source)
		keys, err := Get[keySet](ctx, p.scope, kind, name)
		if err != nil {
			continue
		}
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(keys.Data)), maps.Keys(keys.StringData)) {
			names = append(names, source.Prefix+key)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A KeyRef names one key of a Secret or ConfigMap.
type KeyRef struct {
	Kind      schema.GroupVersionKind
	Name, Key string
}

// Value reads the key. It is empty if the key is missing or cannot be read.
func (r KeyRef) Value(ctx context.Context, scope Scope) string {
	value, _ := findKey(ctx, scope, r.Kind, r.Name, r.Key)
	return value
}

func (r KeyRef) String() string { return fmt.Sprintf("key %s of %s %s", r.Key, r.Kind.Kind, r.Name) }

func keyRefOf(from *corev1.EnvVarSource) KeyRef {
	switch {
	case from.SecretKeyRef != nil:
		return KeyRef{SecretKind, from.SecretKeyRef.Name, from.SecretKeyRef.Key}
	case from.ConfigMapKeyRef != nil:
		return KeyRef{ConfigMapKind, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key}
	}
	return KeyRef{}
}

func objectOf(source corev1.EnvFromSource) (kind schema.GroupVersionKind, name string) {
	if source.SecretRef != nil {
		return SecretKind, source.SecretRef.Name
	}
	return ConfigMapKind, cmp.Or(source.ConfigMapRef, &corev1.ConfigMapEnvSource{}).Name
}
