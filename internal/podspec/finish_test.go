package podspec

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestSpecGivesAJobOfTenMinutesItsTimeOrSaysWhatToSet(t *testing.T) {
	const drain = `lifecycle: {preStop: {exec: {command: [/busyhold, drain, --timeout, %]}}}`
	for _, tc := range []struct {
		grace     int64
		sidekiq   bool
		container string
		want      string
	}{
		{605, true, `command: [sidekiq, -t, "600"]`, ""},
		{605, true, `args: [--timeout=600]`, ""},
		{600, true, `command: [sidekiq, -t, "600"]`, "set terminationGracePeriodSeconds to 605 or more"},
		{900, true, `command: [sidekiq, -t, "599"]`, "put -t 600"},
		{900, true, `command: [sidekiq, -C, sidekiq.yml]`, "put -t 600"},
		{900, true, `command: [sidekiq, -t, $(TIMEOUT)]`, "put -t 600"},
		{900, true, `command: [sh, -c, "sidekiq -t 600"]`, "with exec"},
		{900, true, `command: [sidekiq], ` + strings.Replace(drain, "%", "10m", 1), ""},
		{900, true, `command: [sidekiq], ` + strings.Replace(drain, "%", "5m", 1), "give busyhold drain --timeout 600"},
		{600, false, `command: [python, consumer.py]`, ""},
		{600, false, `lifecycle: {preStop: {sleep: {seconds: 20}}}`, "set terminationGracePeriodSeconds to 620 or more"},
		{900, false, `lifecycle: {preStop: {exec: {command: [./quiet.sh]}}}`, "replace the preStop hook"},
	} {
		spec := corev1.PodSpec{TerminationGracePeriodSeconds: &tc.grace, Containers: make([]corev1.Container, 1)}
		if err := yaml.Unmarshal([]byte("{"+tc.container+"}"), &spec.Containers[0]); err != nil {
			t.Fatal(err)
		}
		got := Workers(&spec, &spec.Containers[0], Sidekiq)[0].Shortfall(10*time.Minute, tc.sidekiq)
		if (got == "") != (tc.want == "") || !strings.Contains(got, tc.want) {
			t.Errorf("%d s, %s: got %q, want %q", tc.grace, tc.container, got, tc.want)
		}
	}
}
