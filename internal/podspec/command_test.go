package podspec

import "testing"

func TestAShellIsInTheWayUnlessItHandsOver(t *testing.T) {
	for script, want := range map[string]bool{
		"bundle exec sidekiq":                          true,
		"rake db:migrate && bundle exec sidekiq":       true,
		"exec 2>&1; sidekiq":                           true,
		"exec >log\nsidekiq":                           true,
		"# one day; exec this\nsidekiq":                true,
		"bundle \\\n  exec sidekiq":                    true,
		"trap 'rm pid' EXIT; sidekiq":                  true,
		"exec bundle exec sidekiq":                     false,
		"rake db:migrate && exec sidekiq":              false,
		"set -e\n  RAILS_ENV=production exec sidekiq":  false,
		"if true; then exec sidekiq; fi":               false,
		"trap 'kill $pid' TERM; sidekiq & pid=$!;wait": false,
	} {
		if got := parseCommand([]string{"tini", "--", "sh", "-euo", "pipefail", "-c", script}, nil).behindShell; got != want {
			t.Errorf("%q: behind a shell = %t, want %t", script, got, want)
		}
	}
}

func TestBashGivesWayToItsOnlyCommand(t *testing.T) {
	for script, want := range map[string]bool{
		"bundle exec sidekiq":             false,
		"# start\nA=b celery worker\n":    false,
		"bundle exec sidekiq >log":        true,
		"bundle exec sidekiq | tee log":   true,
		"rake db:migrate && bin/sidekiq":  true,
		"while true; do bin/sidekiq;done": true,
	} {
		if got := parseCommand([]string{"/bin/bash", "-lc", script}, nil).behindShell; got != want {
			t.Errorf("%q: behind a shell = %t, want %t", script, got, want)
		}
	}
}
