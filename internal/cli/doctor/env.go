package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/cli/manifest"
)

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
		value, err := e.pod.Variable(ctx, name)
		if !variableName.MatchString(name) {
			// Do not print it: it may be the secret, written in place of its variable.
			problem = fmt.Sprintf("%s: %s takes the name of a variable, but", t.label, key)
			err = manifest.NoValueError{Why: "its value is not one", Fix: "Put the value in a variable of the worker, and name that."}
		}
		if noValue, ok := errors.AsType[manifest.NoValueError](err); ok {
			e.add(Finding{
				ID: missingEnv, Severity: Error,
				Problem:     fmt.Sprintf("%s %s.", problem, noValue),
				Consequence: "KEDA drops the key without a word, so the scaler gets no value for it.",
				Fix:         noValue.Fix,
			})
		} else if err != nil {
			e.skip("whether the worker has "+name, err)
		}
		// In a cluster the scaler has parsed the value, and reports any error itself.
		inFile := e.object.Origin() != ""
		if inFile && value != "" && !placeholder.MatchString(value) {
			shown[key] = value
		} else {
			complete = false
		}
	}
	// If any value is unknown, keep only addresses: a real certificate would not match a stand-in key.
	maps.DeleteFunc(shown, func(key, _ string) bool { return !complete && !addressKey.MatchString(key) })
	return shown
}
