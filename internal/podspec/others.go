package podspec

import "slices"

// otherSystems have no source of their own in busyhold, by the word in a command that gives each away.
// Several keep keys that look like Sidekiq's, and would read as idle.
var otherSystems = map[string]string{
	"rq": "RQ", "rqworker": "RQ", "rqworker-pool": "RQ",
	"resque": "Resque", "resque-pool": "Resque", "resque:work": "Resque", "resque:workers": "Resque", "resque:pool": "Resque",
	"bullmq": "BullMQ", "bull": "Bull",
	"dramatiq": "Dramatiq", "rundramatiq": "Dramatiq",
	"huey_consumer": "Huey", "huey_consumer.py": "Huey", "run_huey": "Huey",
	"arq": "arq", "taskiq": "Taskiq", "qcluster": "Django Q", "faust": "Faust",
	"good_job": "GoodJob", "solid_queue:start": "Solid Queue", "delayed_job": "Delayed Job", "jobs:work": "Delayed Job",
	"shoryuken": "Shoryuken", "faktory-worker": "Faktory",
	"queue:work": "Laravel's queue", "queue:listen": "Laravel's queue", "horizon": "Laravel Horizon", "messenger:consume": "Symfony Messenger",
	// It runs Celery, but with options, a queue and acknowledgements of its own.
	"airflow": "Airflow",
}

// otherSystem goes by the first name that it knows, since a later one may be a queue's: `sidekiq -q horizon`.
func otherSystem(c call) string {
	if !c.startsAProgram() {
		return ""
	}
	for i, word := range c.words {
		if isWorkerProgram(word) {
			return ""
		}
		isValue := i > 0 && takesValue(c.words[i-1])
		if name := otherSystems[programName(word)]; name != "" && !isValue {
			return name
		}
	}
	return ""
}

// otherProgram names a job system that busyhold does not know, or a part of Celery that runs no tasks.
func otherProgram(cmd command) string {
	for _, c := range slices.Backward(cmd.calls) {
		if name := otherSystem(c); name != "" {
			return name
		}
		args, _ := c.argsOf("celery")
		if part := celerySubcommand(args); slices.Contains([]string{"beat", "flower", "events"}, part) {
			return "celery " + part
		}
	}
	return ""
}
