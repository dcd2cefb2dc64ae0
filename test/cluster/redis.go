package cluster

import (
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed manifests/redis.yaml
var redisManifest string

// Redis is a pod that keeps nothing on disk, behind the Service "redis".
type Redis struct {
	ns     *Namespace
	client *redis.Client
}

// Redis returns the namespace's own Redis, which starts on first use.
func (n *Namespace) Redis() *Redis {
	n.tb.Helper()
	if n.redis == nil {
		n.Apply(strings.ReplaceAll(redisManifest, "WORKER_IMAGE", workerImage(n.tb)))
		n.redis = &Redis{ns: n, client: n.dialRedis("")}
	}
	return n.redis
}

func (n *Namespace) dialRedis(password string) *redis.Client {
	n.tb.Helper()
	// A retry could push a job twice.
	client := redis.NewClient(&redis.Options{Addr: n.Forward("redis-0", 6379), Password: password, ReadTimeout: Patience, MaxRetries: -1})
	n.tb.Cleanup(func() { _ = client.Close() })
	return client
}

// RequirePassword makes Redis refuse new connections that lack the password.
func (r *Redis) RequirePassword(password string) {
	r.ns.tb.Helper()
	must(r.ns.tb, r.client.ConfigSet(r.ns.tb.Context(), "requirepass", password).Err())
	r.client = r.ns.dialRedis(password)
}

// Stop returns once the pod is gone.
func (r *Redis) Stop() {
	r.ns.tb.Helper()
	r.ns.Kubectl("scale", "statefulset/redis", "--replicas=0")
	r.ns.Kubectl("wait", "--for=delete", "pod/redis-0", "--timeout="+Patience.String())
}

// Start brings a stopped Redis back, empty and at another address.
func (r *Redis) Start() {
	r.ns.tb.Helper()
	r.ns.Kubectl("scale", "statefulset/redis", "--replicas=1")
	r.client = r.ns.dialRedis("")
}

// sidekiqQueue is a queue in the namespace's Redis.
type sidekiqQueue struct {
	redis *Redis
	name  string
}

// The short name resolves only in the workers' namespace.
func (sidekiqQueue) url() string { return "redis://redis:6379" }

func (q sidekiqQueue) kedaTrigger(jobsPerPod string) (string, Metadata) {
	return "redis", Metadata{"address": "redis." + q.redis.ns.Name + ":6379", "listName": "queue:" + q.name, "listLength": jobsPerPod}
}

func (q sidekiqQueue) push(jobs []Job) {
	tb := q.redis.ns.tb
	tb.Helper()
	batch := q.redis.client.TxPipeline()
	for _, job := range jobs {
		fields := object{"class": "Job", "args": job.arguments(), "queue": q.name, "jid": rand.Text(), "retry": true, "created_at": seconds(time.Now())}
		set := "schedule"
		if job.Retry {
			set, fields["retry_count"], fields["failed_at"] = "retry", 0, fields["created_at"]
		}
		if job.Due.IsZero() {
			fields["enqueued_at"] = fields["created_at"]
		}
		payload, err := json.Marshal(fields)
		must(tb, err)

		if job.Due.IsZero() {
			batch.SAdd(tb.Context(), "queues", q.name)
			batch.LPush(tb.Context(), "queue:"+q.name, payload)
		} else {
			batch.ZAdd(tb.Context(), set, redis.Z{Score: seconds(job.Due), Member: payload})
		}
	}
	_, err := batch.Exec(tb.Context())
	must(tb, err)
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
