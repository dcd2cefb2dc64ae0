package manifest

import (
	"strings"
	"testing"
)

// secret stands for a credential. No error may hold it.
const secret = "hunter2"

func TestUnreadableManifestsAreRefusedWithTheCause(t *testing.T) {
	for manifests, want := range map[string]string{
		"":                             "found no Kubernetes object",
		"replicas: 3":                  "found no Kubernetes object",
		"a: 1\n---\n\nb: 1\nc: d: e\n": "stdin: yaml: line 5:",
		"name: {{ .Release.Name }}":    "helm template",
		"password: *" + secret:         "the document at line 1",
		"password: !!int " + secret:    "the document at line 1",
		"{[" + secret + "]: 1}":        "the document at line 1",
		"{apiVersion: keda.sh/v1alpha1, kind: Scaledobject}": "KEDA has only ScaledObject,",
		"kind: ScaledObject":               "needs apiVersion: keda.sh/v1alpha1",
		"kind: Secret\nkind: Service\n":    "put a line with ---",
		strings.Repeat("a", maxDocument+1): "larger than 16 MiB",

		strings.Repeat(`{"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject"}`, maxScaledObjects+1): "more than 5000",
	} {
		_, err := ReadFiles([]string{"-"}, strings.NewReader(manifests), "")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%.40q: got %v, want %q", manifests, err, want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessInputIsRefused(t *testing.T) {
	if _, err := ReadFiles([]string{"-"}, endless{}, ""); err == nil || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestASlipInPastingIsNamedWithItsLine(t *testing.T) {
	_, err := ReadFiles([]string{"-"}, strings.NewReader("a: b\n---\nspec:\n\tc: d\n"), "")
	if err == nil || !strings.Contains(err.Error(), "line 4 is indented with a tab") {
		t.Errorf("got %v", err)
	}
}

func TestAMisspeltWorkloadIsNotPassedOver(t *testing.T) {
	for _, text := range []string{"{apiVersion: apps/v1, kind: deployment}", "{apiVersion: apps/v1}"} {
		_, err := ReadFiles([]string{"-"}, strings.NewReader(text), "")
		if err == nil || !strings.Contains(err.Error(), "apps/v1 has only Deployment") {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
