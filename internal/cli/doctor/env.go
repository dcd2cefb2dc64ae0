package doctor

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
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

// A lackError says why KEDA will find no value. Any other error leaves that open.
type lackError struct{ why, fix string }

func (l lackError) Error() string { return l.why }

var (
	// placeholder matches what another tool will fill in or decrypt.
	placeholder = regexp.MustCompile(`\$[({A-Z]|\{\{|<.*>|^(ENC\[|vault:|ref\+)`)
	addressKey  = regexp.MustCompile(`^(?i:url|hosts?|address(es)?)` + fromEnv + `$`)
)

// checkEnv returns the values that manifests show for FromEnv keys, to be parsed and never printed.
func (e *exam) checkEnv(ctx context.Context, t *queueTrigger) map[string]string {
	shown, complete := map[string]string{}, true
	for _, key := range slices.Sorted(maps.Keys(t.metadata)) {
		if !strings.HasSuffix(key, fromEnv) || t.metadata[key] == "" {
			continue
		}
		name := t.metadata[key]
		problem := fmt.Sprintf("%s: %s names %s, but", t.label, key, name)
		value, err := e.findVariable(ctx, name)
		if !variableName.MatchString(name) {
			// It may be the secret itself.
			problem = fmt.Sprintf("%s: %s takes the name of a variable, but", t.label, key)
			err = lackError{"its value is not one", "Put the value in a variable of the worker, and name that."}
		}
		if lack, ok := errors.AsType[lackError](err); ok {
			e.add(Finding{
				ID: missingEnv, Severity: Error,
				Problem:     fmt.Sprintf("%s %s.", problem, lack),
				Consequence: "KEDA drops the key without a word, so the scaler gets no value for it.",
				Fix:         lack.fix,
			})
		} else if err != nil {
			e.skip("whether the worker has "+name, err)
		}
		// In a cluster the scaler has parsed the value, and says what it thinks of it.
		if value != "" && e.object.file != "" && !placeholder.MatchString(value) {
			shown[key] = value
		} else {
			complete = false
		}
	}
	// Other keys must agree with each other, as a certificate with its key, and a stand-in would not.
	maps.DeleteFunc(shown, func(key, _ string) bool { return !complete && !addressKey.MatchString(key) })
	return shown
}

// findVariable follows KEDA, which reads the pod template and not a running pod.
// The value is empty if it is there but cannot be seen.
func (e *exam) findVariable(ctx context.Context, name string) (string, error) {
	container, containerName := e.envSource()
	if container == nil {
		return "", lackError{
			fmt.Sprintf("envSourceContainerName is %s, and the pod has no such container", containerName),
			"Set envSourceContainerName to the worker's container.",
		}
	}
	for _, v := range slices.Backward(container.Env) {
		if v.Name == name {
			return e.findValue(ctx, v)
		}
	}
	var doubt error
	for _, source := range slices.Backward(container.EnvFrom) {
		key, ok := strings.CutPrefix(name, source.Prefix)
		var value string
		var err error
		switch {
		case ok && source.SecretRef != nil:
			value, err = e.findKey(ctx, secretKind, source.SecretRef.Name, key)
		case ok && source.ConfigMapRef != nil:
			value, err = e.findKey(ctx, configMapKind, source.ConfigMapRef.Name, key)
		default:
			continue
		}
		switch _, certain := errors.AsType[lackError](err); {
		case err == nil && doubt != nil:
			return "", nil // a later source may override it
		case err == nil:
			return value, nil
		case !certain:
			doubt = err
		}
	}
	if doubt != nil {
		return "", doubt
	}
	return "", lackError{
		fmt.Sprintf("container %s has no such variable", containerName),
		"Define the variable in the worker's env or envFrom. KEDA reads only the first container, unless envSourceContainerName names another.",
	}
}

func (e *exam) findValue(ctx context.Context, v corev1.EnvVar) (value string, err error) {
	const giveValue = "Give the variable a value, a secretKeyRef or a configMapKeyRef."
	switch from := v.ValueFrom; {
	case v.Value != "":
		value = v.Value
	case from == nil:
		err = lackError{"that variable is empty", giveValue}
	case from.SecretKeyRef != nil:
		value, err = e.findKey(ctx, secretKind, from.SecretKeyRef.Name, from.SecretKeyRef.Key)
	case from.ConfigMapKeyRef != nil:
		value, err = e.findKey(ctx, configMapKind, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key)
	default:
		err = lackError{"that variable gets its value only in a running pod", giveValue}
	}
	if errors.Is(err, errNotGiven) {
		return "", nil // Secrets are seldom kept with the manifests.
	}
	return value, err
}

func (e *exam) findKey(ctx context.Context, kind schema.GroupVersionKind, name, key string) (string, error) {
	keys, err := get[keySet](ctx, e, kind, name)
	switch {
	case errors.Is(err, errAbsent):
		return "", lackError{err.Error(), fmt.Sprintf("Create the %s, or correct its name in the variable's valueFrom.", kind.Kind)}
	case err != nil:
		return "", err
	}
	if value := keda.Scalar(keys.StringData[key]); value != "" {
		return value, nil
	}
	value := keda.Scalar(keys.Data[key])
	if value == "" {
		return "", lackError{
			fmt.Sprintf("%s %s has no value for %s", kind.Kind, name, key),
			fmt.Sprintf("Correct the key in the variable's valueFrom, or add it to the %s.", kind.Kind),
		}
	}
	if kind != secretKind {
		return value, nil
	}
	if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
		return string(decoded), nil
	}
	return "", nil // encrypted, or a placeholder
}
