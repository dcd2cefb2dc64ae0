package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// present is all that is kept of a value in a Secret or ConfigMap: that it is not empty.
type present bool

func (p *present) UnmarshalJSON(value []byte) error {
	*p = string(value) != `""` && string(value) != "null"
	return nil
}

type keySet struct {
	Data       map[string]present `json:"data"`
	StringData map[string]present `json:"stringData"`
}

// A lackError says why KEDA will find no value. Any other error leaves that open.
type lackError string

func (l lackError) Error() string { return string(l) }

func (e *exam) checkEnv(ctx context.Context, t *queueTrigger) {
	for _, key := range slices.Sorted(maps.Keys(t.metadata)) {
		if !strings.HasSuffix(key, fromEnv) || t.metadata[key] == "" {
			continue
		}
		name := t.metadata[key]
		problem := fmt.Sprintf("%s: %s names %s, but", t.label, key, name)
		err := e.findVariable(ctx, name)
		if !variableName.MatchString(name) {
			// It may be the secret itself.
			problem, err = fmt.Sprintf("%s: %s takes the name of a variable, but", t.label, key), lackError("its value is not one")
		}
		if lack, ok := errors.AsType[lackError](err); ok {
			e.add(Finding{
				ID: missingEnv, Severity: Error,
				Problem:     fmt.Sprintf("%s %s.", problem, lack),
				Consequence: "KEDA drops the key without a word, so the scaler gets no value for it.",
				Fix: "Define the variable in the worker's env or envFrom. KEDA reads only the first container, " +
					"unless envSourceContainerName names another.",
			})
		} else if err != nil {
			e.skip("whether the worker has "+name, err)
		}
	}
}

// findVariable follows KEDA, which reads the pod template and not a running pod.
func (e *exam) findVariable(ctx context.Context, name string) error {
	container, containerName := e.envSource()
	if container == nil {
		return lackError(fmt.Sprintf("envSourceContainerName is %s, and the pod has no such container", containerName))
	}
	for _, v := range slices.Backward(container.Env) {
		if v.Name == name {
			return e.findValue(ctx, v)
		}
	}
	var doubt error
	for _, source := range container.EnvFrom {
		key, ok := strings.CutPrefix(name, source.Prefix)
		var err error
		switch {
		case ok && source.SecretRef != nil:
			err = e.findKey(ctx, secretKind, source.SecretRef.Name, key)
		case ok && source.ConfigMapRef != nil:
			err = e.findKey(ctx, configMapKind, source.ConfigMapRef.Name, key)
		default:
			continue
		}
		if err == nil {
			return nil
		}
		if _, certain := errors.AsType[lackError](err); !certain {
			doubt = err
		}
	}
	if doubt != nil {
		return doubt
	}
	return lackError(fmt.Sprintf("container %s has no such variable", containerName))
}

func (e *exam) findValue(ctx context.Context, v corev1.EnvVar) error {
	var err error
	switch from := v.ValueFrom; {
	case v.Value != "":
	case from == nil:
		err = lackError("that variable is empty")
	case from.SecretKeyRef != nil:
		err = e.findKey(ctx, secretKind, from.SecretKeyRef.Name, from.SecretKeyRef.Key)
	case from.ConfigMapKeyRef != nil:
		err = e.findKey(ctx, configMapKind, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key)
	default:
		err = lackError("that variable gets its value only in a running pod")
	}
	if errors.Is(err, errNotGiven) {
		return nil // Secrets are seldom kept with the manifests.
	}
	return err
}

func (e *exam) findKey(ctx context.Context, kind schema.GroupVersionKind, name, key string) error {
	keys, err := get[keySet](ctx, e, kind, name)
	switch {
	case errors.Is(err, errAbsent):
		return lackError(err.Error())
	case err != nil:
		return err
	case !bool(keys.Data[key] || keys.StringData[key]):
		return lackError(fmt.Sprintf("%s %s has no value for %s", kind.Kind, name, key))
	}
	return nil
}
