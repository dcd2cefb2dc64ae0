// Package chart renders the Helm chart, and checks what a one-node cluster
// without NetworkPolicies cannot show.
package chart

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/busyhold/busyhold/test/testbed"
)

// helm runs a command on the chart, with these values and an image.
func helm(t *testing.T, values string, args ...string) (string, error) {
	t.Helper()
	chart := filepath.Join(testbed.Root(t), "deploy", "helm", "busyhold")
	args = append([]string{args[0], chart, "--namespace=keda", "--values=testdata/image.yaml", "--values=-"}, args[1:]...)
	cmd := exec.CommandContext(t.Context(), testbed.Tool(t, "helm", "bin/helm"), args...)
	cmd.Stdin = strings.NewReader(values)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return string(out), nil
}

type manifest struct {
	metav1.PartialObjectMetadata
	text string
}

func render(t *testing.T, values string, flags ...string) []manifest {
	t.Helper()
	out, err := helm(t, values, append([]string{"template", "--name-template=busyhold"}, flags...)...)
	if err != nil {
		t.Fatal(err)
	}
	var manifests []manifest
	for text := range strings.SplitSeq(out, "\n---\n") {
		m := manifest{text: text}
		if err := yaml.Unmarshal([]byte(text), &m.PartialObjectMetadata); err != nil {
			t.Fatalf("%v\n%s", err, text)
		}
		manifests = append(manifests, m)
	}
	return manifests
}

// all returns the manifests of the kind that T is named after. An unknown field ends the test.
func all[T any](t *testing.T, manifests []manifest) []T {
	t.Helper()
	var found []T
	for _, m := range manifests {
		if m.Kind != reflect.TypeFor[T]().Name() {
			continue
		}
		var object T
		if err := yaml.UnmarshalStrict([]byte(m.text), &object); err != nil {
			t.Fatalf("%v\n%s", err, m.text)
		}
		found = append(found, object)
	}
	return found
}

func one[T any](t *testing.T, manifests []manifest) T {
	t.Helper()
	found := all[T](t, manifests)
	if len(found) != 1 {
		t.Fatalf("got %d of %v, want 1", len(found), reflect.TypeFor[T]())
	}
	return found[0]
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// like compares with a value written as YAML.
func like[T any](t *testing.T, what string, got T, want string) {
	t.Helper()
	var wanted T
	if err := yaml.UnmarshalStrict([]byte(want), &wanted); err != nil {
		t.Fatal(err)
	}
	same(t, what, got, wanted)
}
