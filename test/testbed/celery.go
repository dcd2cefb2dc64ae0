package testbed

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

// CeleryVersions are the versions that test/tools.sh fetches.
var CeleryVersions = []string{"5.2", "5.6"}

// Celery is an application: a broker, the tasks sent to it and the workers that run them.
type Celery struct {
	Version string
	// Either Redis or Vhost is its broker.
	Redis *Redis
	Vhost *Vhost
	// Settings are where it departs from Celery's defaults, by Celery's names.
	// They start with only broker_url, and may be changed before use.
	Settings JSON

	tb      testing.TB
	records string
	serial  atomic.Int64
}

// NewCeleryOnRedis returns an application without workers, in database 0.
func NewCeleryOnRedis(tb testing.TB, version string, redis *Redis) *Celery {
	tb.Helper()
	broker := fmt.Sprintf("redis://%s:%s@%s/0", adminUser, adminPassword, redis.Addr)
	return &Celery{Version: version, Redis: redis, Settings: JSON{"broker_url": broker}, tb: tb, records: tb.TempDir()}
}

// NewCeleryOnRabbitMQ returns an application without workers, which has declared nothing yet.
func NewCeleryOnRabbitMQ(tb testing.TB, version string, vhost *Vhost) *Celery {
	tb.Helper()
	broker := fmt.Sprintf("amqp://guest:guest@%s/%s", vhost.Broker.AMQP, url.PathEscape(vhost.Name))
	return &Celery{Version: version, Vhost: vhost, Settings: JSON{"broker_url": broker}, tb: tb, records: tb.TempDir()}
}

// Metadata returns the least that a trigger for the application needs, with the workers' own URL.
func (c *Celery) Metadata() Metadata {
	metadata := Metadata{"source": "celery", "url": fmt.Sprint(c.Settings["broker_url"])}
	if c.Vhost != nil {
		shared := c.Vhost.Metadata()
		metadata["managementUrl"], metadata["timeout"] = shared["managementUrl"], shared["timeout"]
	}
	return metadata
}

// CeleryWorkerOptions describe a Celery worker.
type CeleryWorkerOptions struct {
	// Host stands for its pod's name, so that it calls itself celery@Host. By default it has one of its own.
	Host string
	// Pool defaults to "prefork", and Concurrency to 1.
	Pool        string
	Concurrency int
	// Args are further arguments, such as "--without-heartbeat".
	Args []string
}

// A CeleryWorker is a real `celery worker`.
type CeleryWorker struct {
	*Process
	Host string
}

// StartWorker starts a worker, and waits until it takes tasks.
func (c *Celery) StartWorker(options CeleryWorkerOptions) *CeleryWorker {
	c.tb.Helper()
	host := cmp.Or(options.Host, fmt.Sprint("pod-", c.serial.Add(1)))
	args := []string{
		"--app", "celery_tasks", "worker", "--loglevel", "INFO", "--hostname", "celery@" + host,
		"--pool", cmp.Or(options.Pool, "prefork"), "--concurrency", strconv.Itoa(cmp.Or(options.Concurrency, 1)),
	}
	settings, err := json.Marshal(c.Settings)
	must(c.tb, err)

	name := "celery-" + c.Version
	cmd := exec.Command(Tool(c.tb, name, "bin", "celery"), append(args, options.Args...)...)
	cmd.Dir = filepath.Join(Root(c.tb), "test", "testbed")
	// Nothing is inherited, since CELERY_BROKER_URL would override the settings.
	cmd.Env = []string{"POD=" + host, "SETTINGS=" + string(settings), "PYTHONDONTWRITEBYTECODE=1", "C_FORCE_ROOT=1", "LC_ALL=C.UTF-8"}
	worker := &CeleryWorker{Start(c.tb, name+" on "+host, cmd), host}
	worker.AwaitOutput(c.tb, ` ready\.`)
	return worker
}

// TaskOptions describe a Celery task.
type TaskOptions struct {
	// Queue defaults to "celery".
	Queue string
	// Takes is how long it runs. Without it, the task runs until [Job.Finish].
	Takes time.Duration
	// Countdown is how long a worker holds it before it may start.
	Countdown time.Duration
	Priority  int
	// Argument is passed to the task, which ignores it.
	Argument string
	// Serializer defaults to "json".
	Serializer string
}

var celeryClient = Shared(func(tb testing.TB) (address string) {
	tb.Helper()
	cmd := exec.Command(Tool(tb, "celery-5.6", "bin", "python"), "-I", filepath.Join(Root(tb), "test", "testbed", "celery_client.py"))
	cmd.Env = []string{"LC_ALL=C.UTF-8"}
	return "http://127.0.0.1:" + Start(tb, "Celery's client", cmd).AwaitOutput(tb, `listening on port (\d+)\.`)[1]
})

// Push sends a task with Celery's own client, and returns once the broker has it.
func (c *Celery) Push(options TaskOptions) *Job {
	c.tb.Helper()
	job := &Job{tb: c.tb, path: filepath.Join(c.records, fmt.Sprint("task-", c.serial.Add(1)))}
	task := JSON{
		"args":       []any{job.path, options.Takes.Seconds(), options.Argument},
		"queue":      cmp.Or(options.Queue, "celery"),
		"serializer": cmp.Or(options.Serializer, "json"),
		"priority":   options.Priority,
	}
	if options.Countdown > 0 {
		task["countdown"] = options.Countdown.Seconds()
	}
	order, err := json.Marshal(JSON{"settings": c.Settings, "task": task})
	must(c.tb, err)

	reply, err := (&http.Client{Timeout: Patience}).Post(celeryClient(c.tb), "application/json", bytes.NewReader(order))
	must(c.tb, err)
	must(c.tb, reply.Body.Close())
	if reply.StatusCode != http.StatusNoContent {
		c.tb.Fatalf("sending a task: %s", reply.Status)
	}
	return job
}
