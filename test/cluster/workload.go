package cluster

import (
	"cmp"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/busyhold/busyhold/test/testbed"
)

// A Worker is a program that runs jobs.
type Worker string

// The programs in the folder workers.
const (
	Sidekiq  Worker = "sidekiq"
	RabbitMQ Worker = "rabbitmq" // a plain consumer, with a warm shutdown
	Celery   Worker = "celery"   // on RabbitMQ, with the late acks of examples/celery/celeryconfig.py

	// These two have every default, so each acks a task before it runs, and prefetches four for each slot.
	CeleryOnRedis    Worker = "celery-redis"
	CeleryOnRabbitMQ Worker = "celery-rabbitmq"
)

// source returns the source of the worker's trigger.
func (w Worker) source() string {
	switch w {
	case Sidekiq:
		return "sidekiq"
	case CeleryOnRedis, CeleryOnRabbitMQ:
		return "celery"
	default:
		return "rabbitmq"
	}
}

// ShortGrace is the default grace period.
const ShortGrace = 4 * time.Second

// A Spec describes a workload. Only Worker is required.
type Spec struct {
	Worker Worker
	// Name is that of the workload, its queue and its ScaledObject. The default is "worker".
	Name     string
	Replicas int
	// Concurrency is how many jobs a pod runs at once. The default is 1.
	Concurrency int
	// Grace is the pods' grace period. Sidekiq's -t is two seconds less.
	Grace       time.Duration
	StatefulSet bool
	// Edit may change the pods before they are created.
	Edit func(*corev1.PodTemplateSpec)
}

// A Workload is a Deployment or StatefulSet of workers, with a queue of its own.
type Workload struct {
	Name string

	tb       testing.TB
	ns       *Namespace
	spec     Spec
	queue    queue
	ledger   ledger
	recorder recorder
	// scaler is set while busyhold scales it.
	scaler *Release
}

type queue interface {
	// url is what the workers connect to.
	url() string
	push(jobs []Job)
	// kedaTrigger returns the type and metadata of KEDA's own trigger for this queue.
	kedaTrigger(jobsPerPod string) (string, Metadata)
}

// Deploy creates a workload, and its broker if need be. Nothing scales it until [Workload.Autoscale].
func (n *Namespace) Deploy(spec Spec) *Workload {
	n.tb.Helper()
	spec.Name = cmp.Or(spec.Name, "worker")
	spec.Concurrency = cmp.Or(spec.Concurrency, 1)
	spec.Grace = cmp.Or(spec.Grace, ShortGrace)
	w := &Workload{Name: spec.Name, tb: n.tb, ns: n, spec: spec, ledger: sharedLedger(n.tb)}
	switch spec.Worker {
	case Sidekiq:
		w.queue = sidekiqQueue{n.Redis(), w.Name}
	case CeleryOnRedis:
		w.queue = celeryList{n.Redis(), w.Name}
	default:
		w.queue = n.declareRabbitQueue(w.Name)
	}
	root := testbed.Root(n.tb)
	n.Kubectl("create", "configmap", w.Name, "--from-file", filepath.Join(root, "test", "cluster", "workers"),
		"--from-file", filepath.Join(root, "examples", "celery", "celeryconfig.py"))
	w.record()
	must(n.tb, w.create())
	n.tb.Cleanup(func() {
		if n.tb.Failed() {
			n.tb.Log(w.report())
		}
	})
	return w
}

func (w *Workload) kind() string {
	if w.spec.StatefulSet {
		return "StatefulSet"
	}
	return "Deployment"
}

func (w *Workload) create() error {
	labels := map[string]string{"app": w.Name}
	meta := metav1.ObjectMeta{Name: w.Name, Labels: labels}
	selector := &metav1.LabelSelector{MatchLabels: labels}
	replicas := new(int32(w.spec.Replicas))
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: w.podSpec()}
	if w.spec.Edit != nil {
		w.spec.Edit(&template)
	}

	if w.spec.StatefulSet {
		_, err := w.ns.api.apps.StatefulSets(w.ns.Name).Create(w.tb.Context(), &appsv1.StatefulSet{
			ObjectMeta: meta,
			Spec:       appsv1.StatefulSetSpec{Replicas: replicas, Selector: selector, Template: template, PodManagementPolicy: appsv1.ParallelPodManagement},
		}, metav1.CreateOptions{})
		return err
	}
	_, err := w.ns.api.apps.Deployments(w.ns.Name).Create(w.tb.Context(), &appsv1.Deployment{
		ObjectMeta: meta,
		Spec:       appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Template: template},
	}, metav1.CreateOptions{})
	return err
}

func (w *Workload) podSpec() corev1.PodSpec {
	grace := int(w.spec.Grace.Seconds())
	concurrency := strconv.Itoa(w.spec.Concurrency)
	celery := func(app string) []string {
		return []string{"python3", "-m", "celery", "--app", app, "worker", "--queues", w.Name, "--concurrency", concurrency}
	}
	commands := map[Worker][]string{
		Sidekiq:  {"sidekiq", "-r", "/app/sidekiq.rb", "-e", "production", "-q", w.Name, "-c", concurrency, "-t", strconv.Itoa(grace - 2)},
		RabbitMQ: {"python3", "consumer.py"},
		Celery:   celery("tasks"),

		CeleryOnRedis:    celery("default_tasks"),
		CeleryOnRabbitMQ: celery("default_tasks"),
	}
	return corev1.PodSpec{
		TerminationGracePeriodSeconds: new(int64(grace)),
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		Containers: []corev1.Container{{
			Name:       "worker",
			Image:      workerImage(w.tb),
			Command:    commands[w.spec.Worker],
			WorkingDir: "/app",
			Env: []corev1.EnvVar{
				{Name: "BROKER_URL", Value: w.queue.url()},
				{Name: "REDIS_PROVIDER", Value: "BROKER_URL"},
				{Name: "QUEUE", Value: w.Name},
				{Name: "CONCURRENCY", Value: concurrency},
				{Name: "LEDGER_HOST", Value: w.ledger.host},
				{Name: "LEDGER_KEY", Value: w.ledgerKey()},
			},
			VolumeMounts: []corev1.VolumeMount{{Name: "app", MountPath: "/app"}},
		}},
		Volumes: []corev1.Volume{{Name: "app", VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: w.Name}},
		}}},
	}
}
