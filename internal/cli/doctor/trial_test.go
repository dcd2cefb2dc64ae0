package doctor

import "testing"

var observing = inMetadata(`observeOnly: "true"`)

func TestATrialIsNotJudgedAsIfItScaled(t *testing.T) {
	noBehavior := replace("      behavior:\n        scaleDown: {stabilizationWindowSeconds: 60}\n", "")
	runScenarios(t, []scenario{
		{"times that the setup does not meet yet", with(observing, inMetadata("longestJob: 1h", "maxWait: 10s")), "", ""},
		{"settings of the answer", with(inTrigger("metricType: Value", "useCachedMetrics: true"), observing, inMetadata("jobsPerPod: '1'"), runs("[sidekiq, -c9]")), "", ""},
		{"settings of the other triggers", with(observing, inTriggers("- {type: cron, metadata: {a: b}}"), inAdvanced("scalingModifiers: {formula: a}"), inSpec("cooldownPeriod: 0")), "", ""},
		{"fixed replicas", with(observing, noBehavior, inSpec("minReplicaCount: 3", "maxReplicaCount: 3")), "", ""},
		{"KEDA's trigger under another name", with(observing, inTriggers("- {type: redis, metadata: {address: 'alias:1', listName: 'queue:a'}}")), "keda-trigger", "When the trial is over"},
		{"a worker that it cannot hear", celery("--without-heartbeat", observing), "silent-worker", "0 warnings, 1 note"},
		{"a fault in the trigger", with(observing, inMetadata("jobPerPod: '1'")), "invalid-trigger", "The scaling is not affected"},
	})
}
