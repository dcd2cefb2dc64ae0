package sidekiq

import (
	"encoding/json"
	"testing"
	"unicode/utf8"
)

func FuzzArgumentsNeverChangeAScheduledJobsQueue(f *testing.F) {
	f.Add("mail", `{"queue":"other"}`)
	f.Add(`"\`, `],"queue":"other","x":[`)
	f.Fuzz(func(t *testing.T, queue, argument string) {
		if _, ok := destination(argument); ok && !json.Valid([]byte(argument)) {
			t.Errorf("%q was taken for a job", argument)
		}
		name, _ := json.Marshal(queue)
		job := `{"queue":` + string(name) + `,"args":[` + argument + `]}`
		// The nesting of an argument may be just within the decoder's limit, and the job's past it.
		if !utf8.ValidString(queue) || !json.Valid([]byte(argument)) || !json.Valid([]byte(job)) {
			return
		}
		if got, ok := destination(job); !ok || got != queue {
			t.Errorf("%s goes to %q, %v", job, got, ok)
		}
	})
}
