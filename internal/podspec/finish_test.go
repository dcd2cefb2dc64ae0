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
	hook := func(script string) string {
		return `lifecycle: {preStop: {exec: {command: [sh, -c, "` + script + `"]}}}`
	}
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
		{900, true, `command: [sidekiq], ` + strings.Replace(drain, "%", "$(T)", 1), "give busyhold drain --timeout 600"},
		{900, true, `command: [sidekiq], ` + strings.Replace(drain, "%", `"590"`, 1), "give busyhold drain --timeout 600"},
		{900, true, `command: [sidekiq, -t10], ` + strings.Replace(drain, "%", `"590"`, 1), ""},
		{900, true, `command: [sidekiq], ` + hook("/busyhold drain"), ""},
		{900, true, `command: [sidekiq], ` + hook("sleep 60; /busyhold drain --timeout 540"), "give busyhold drain --timeout 600"},
		{605, true, `command: [sidekiq], ` + hook("sleep 60; /busyhold drain --timeout 600"), "set terminationGracePeriodSeconds to 665 or more"},
		{900, true, `command: [sidekiq, -t600], ` + hook("./wait-for-mesh; sleep 1"), "replace the preStop hook"},
		{600, false, `command: [tini, --, celery, worker]`, ""},
		{600, false, `command: [celery, worker, -P, solo]`, "--pool threads"},
		{600, false, `command: [tini, -g, --, celery, worker]`, "remove -g from tini"},
		{600, false, `command: [dumb-init, --, sh, -c, "exec celery worker -c 2"]`, "give dumb-init --single-child"},
		{600, false, `command: [dumb-init, -c, celery, worker]`, ""},
		{600, false, `command: [dumb-init, celery, worker, -P, threads]`, ""},
		{600, false, `command: [celery, worker], env: [{name: REMAP_SIGTERM, value: SIGQUIT}]`, "remove REMAP_SIGTERM"},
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
