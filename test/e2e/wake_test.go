//go:build e2e

package e2e

import (
	"errors"
	"testing"

	"github.com/busyhold/busyhold/test/cluster"
)

func TestLongJobWakesAWorkloadAndFinishesFirstTime(t *testing.T) {
	t.Parallel()
	forEach(t, func(t *testing.T, worker cluster.Worker) {
		ns := cluster.NewNamespace(t)
		w := ns.Deploy(cluster.Spec{Worker: worker})
		w.Autoscale(cluster.Scaling{})

		job := occupy(w, 1)
		keepsEveryPod(t, ns, w, 1)
		finishAndSleep(t, w, job...)
	}, cluster.Sidekiq, cluster.RabbitMQ, cluster.Celery)
}

// This shows that the scenario above can fail.
func TestKEDAsOwnTriggerInterruptsThatJob(t *testing.T) {
	t.Parallel()
	forEach(t, func(t *testing.T, worker cluster.Worker) {
		ns := cluster.NewNamespace(t)
		w := ns.Deploy(cluster.Spec{Worker: worker})
		scaling := cluster.Scaling{KEDA: true}
		if worker == cluster.RabbitMQ {
			// The workers' own URL. Over HTTP, KEDA would count the job and keep this one pod.
			scaling.Metadata = cluster.Metadata{"hostFromEnv": "BROKER_URL", "host": "", "protocol": ""}
		}
		w.Autoscale(scaling)

		occupy(w, 1)
		ns.Await("the job to be interrupted", func() error {
			if len(w.Interrupted()) == 0 {
				return errors.New("it still runs")
			}
			return nil
		})
	}, cluster.Sidekiq, cluster.RabbitMQ)
}
