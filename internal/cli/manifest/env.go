package manifest

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/busyhold/busyhold/internal/keda"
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
	container, containerName := p.envContainer(), p.envContainerName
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
			value, err = p.findKey(ctx, SecretKind, source.SecretRef.Name, key)
		case ok && source.ConfigMapRef != nil:
			value, err = p.findKey(ctx, ConfigMapKind, source.ConfigMapRef.Name, key)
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
		value, err = p.findKey(ctx, SecretKind, from.SecretKeyRef.Name, from.SecretKeyRef.Key)
	case from.ConfigMapKeyRef != nil:
		value, err = p.findKey(ctx, ConfigMapKind, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key)
	default:
		err = NoValueError{"that variable gets its value only in a running pod", giveValue}
	}
	if errors.Is(err, ErrNotInFiles) {
		return "", nil // Secrets are seldom kept with the manifests.
	}
	return value, err
}

func (p *Pod) findKey(ctx context.Context, kind schema.GroupVersionKind, name, key string) (string, error) {
	keys, err := Get[keySet](ctx, p.scope, kind, name)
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

// VariableFromSecret returns the name of a variable that is set to a Secret's key, or "".
func (p *Pod) VariableFromSecret(secret, key string) string {
	for _, v := range cmp.Or(p.envContainer(), &corev1.Container{}).Env {
		if v.ValueFrom == nil || v.ValueFrom.SecretKeyRef == nil {
			continue
		}
		if ref := v.ValueFrom.SecretKeyRef; ref.Name == secret && ref.Key == key {
			return v.Name
		}
	}
	return ""
}
