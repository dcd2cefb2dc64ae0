package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const samples = "../../internal/cli/setup/testdata/"

// initTo saves what init prints on standard output, and returns the file's name and text.
func initTo(t *testing.T, args string) (file, text string) {
	t.Helper()
	var out, notes strings.Builder
	root := newRootCommand()
	root.SetArgs(strings.Fields("init " + args))
	root.SetOut(&out)
	root.SetErr(&notes)
	if status := run(t.Context(), root); status != 0 {
		t.Fatalf("init %s: status %d\n%s", args, status, &notes)
	}
	file = filepath.Join(t.TempDir(), "worker.yaml")
	if err := os.WriteFile(file, []byte(out.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return file, out.String()
}

func TestInitGoesFromKEDAThroughATrialToASafeSetup(t *testing.T) {
	const times = " --longest-job 1h --max-wait 5m"
	trial, text := initTo(t, "--observe-only -f "+samples+"sidekiq-one-of-two-queues.yaml"+times)
	if !strings.Contains(text, "type: redis") || !strings.Contains(text, `observeOnly: "true"`) {
		t.Errorf("the trial lacks a trigger:\n%s", text)
	}
	safe, text := initTo(t, "-f "+trial)
	if strings.Contains(text, "type: redis") || strings.Contains(text, "observeOnly") || !strings.Contains(text, `-t, "3600"`) {
		t.Errorf("the trial has not ended in a safe setup:\n%s", text)
	}
	for _, file := range []string{trial, safe} {
		if out, status := execute(t, "doctor -f "+file); status != 0 {
			t.Errorf("doctor gives status %d:\n%s", status, out)
		}
	}
	if _, diff := initTo(t, "--diff -f "+safe+times); diff != "" {
		t.Errorf("a second run changes:\n%s", diff)
	}
}

func TestInitNamesWhatStopsIt(t *testing.T) {
	const worker = "-f " + samples + "celery-redis.yaml"
	for args, says := range map[string]string{
		"":                                          "give the NAME",
		"worker.yaml":                               "put -f before it",
		worker + " other":                           "called other",
		worker + " --longest-job soon":              "--longest-job",
		worker + " --max-wait soon":                 "--max-wait",
		worker + " --jobs-per-pod many":             "--jobs-per-pod",
		worker + " --source rq":                     "--source",
		worker + " --url-from-env redis://r":        "not its value",
		worker + " --url-from-env ABSENT":           "no such variable",
		worker + " --observe-only --max-replicas 3": "changes no limit",
		"-f " + samples + "refused/rq.yaml":         "it runs RQ",
		"-f " + samples + "refused/oauth.yaml":      "clientSecret",
		"-f " + samples + "sidekiq-hidden-command.yaml --longest-job 1h": "--drain-image",
	} {
		if out, status := execute(t, "init "+args); status == 0 || !strings.Contains(out, says) || strings.Contains(out, "apiVersion") {
			t.Errorf("init %s: status %d, want a failure that says %q:\n%s", args, status, says, out)
		}
	}
}
