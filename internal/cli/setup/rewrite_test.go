package setup

import (
	"strings"
	"testing"
	"time"
)

// rewritten gives a command line with | between its arguments, or "" if it was refused.
func rewritten(argv []string, ok bool) string {
	if !ok {
		return ""
	}
	return strings.Join(argv, "|")
}

func TestTimeoutIsSetWhereSidekiqWillReadIt(t *testing.T) {
	for before, want := range map[string]string{
		"bundle|exec|sidekiq":                        "bundle|exec|sidekiq|-t|90",
		"sidekiq|-t|8|-c|5":                          "sidekiq|-t|90|-c|5",
		"sidekiq|-t8":                                "sidekiq|-t90",
		"sidekiq|-t|1|--timeout=8":                   "sidekiq|-t|1|--timeout=90",
		"wait-for|-t|5|db|--|sidekiq":                "wait-for|-t|5|db|--|sidekiq|-t|90",
		"sh|-c|migrate -t 5 && exec sidekiq # jobs":  "sh|-c|migrate -t 5 && exec sidekiq -t 90 # jobs",
		`sh|-c|exec sidekiq -t "$WAIT" -q a >log`:    "sh|-c|exec sidekiq -t 90 -q a >log",
		"sh|-c|exec sidekiq \\\n  -q a\n":            "sh|-c|exec sidekiq \\\n  -q a -t 90\n",
		"bin/start-worker":                           "",
		"sh|-c|echo sidekiq; exec bin/start-worker":  "",
		"su|app|-c|bundle exec sidekiq -c 5":         "",
		`sh|-c|exec su app -c "bundle exec sidekiq"`: "",
	} {
		if got := rewritten(withTimeout(strings.Split(before, "|"), 90*time.Second, false)); got != want {
			t.Errorf("%q: got %q, want %q", before, got, want)
		}
	}
}

func TestExecIsAddedOnlyWhereItChangesNothingElse(t *testing.T) {
	for before, want := range map[string]string{
		"cd /app && A=1 sidekiq":     "cd /app && A=1 exec sidekiq",
		"migrate\ncelery worker\n":   "migrate\nexec celery worker\n",
		"bin/consume":                "exec bin/consume",
		"sidekiq; cleanup":           "",
		"sidekiq | tee log":          "",
		"sidekiq & wait":             "",
		"run() { consume; }; run":    "",
		"while :; do sidekiq; done":  "",
		"sidekiq 'is never finished": "",
	} {
		if got := strings.TrimPrefix(rewritten(withExec([]string{"sh", "-c", before})), "sh|-c|"); got != want {
			t.Errorf("%q: got %q, want %q", before, got, want)
		}
	}
}
