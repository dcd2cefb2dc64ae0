package doctor

import (
	"testing"

	"github.com/busyhold/busyhold/internal/cli/manifest"
)

func TestWholeManifestsThatAreEasyToMisjudge(t *testing.T) {
	for name, tc := range map[string]struct{ want, says string }{
		"bash-one-command.yaml":         {"", "nothing to fix"},
		"celery-early-ack.yaml":         {"wrong-source", "Use source: celery"},
		"envfrom-has-it.yaml":           {"keda-trigger", "urlFromEnv: BROKER_URL"},
		"envs":                          {"", "2 workloads: nothing to fix"},
		"keda-controller.yaml":          {"", "nothing to fix"},
		"oauth-dropped.yaml":            {"keda-trigger", "oauthTokenURI, clientID and clientSecret"},
		"off-unquoted.yaml":             {"invalid-trigger", "Put the value in quotes"},
		"quiet-loop.yaml":               {"sidekiq-timeout", "the preStop hook (61s)"},
		"rq-taken-for-sidekiq.yaml":     {"", "Found no ScaledObject"},
		"stray-port.yaml":               {"keda-trigger", "port of triggers[0] is not carried over"},
		"suggestion-misses-queues.yaml": {"keda-trigger", `queues: default, mail jobsPerPod: "25"`},
	} {
		t.Run(name, func(t *testing.T) {
			files, err := manifest.ReadFiles([]string{"testdata/pitfalls/" + name}, nil, "")
			if err != nil {
				t.Fatal(err)
			}
			expect(t, examine(t, files, Options{}), tc.want, tc.says)
		})
	}
}
