package cluster

import (
	"crypto/rand"
	"encoding/json"
)

// celeryList is a Celery queue in the namespace's Redis.
type celeryList struct {
	redis *Redis
	name  string
}

// The short name resolves only in the workers' namespace.
func (celeryList) url() string { return "redis://redis:6379/0" }

func (q celeryList) kedaTrigger(jobsPerPod string) (string, Metadata) {
	return "redis", Metadata{"address": "redis." + q.redis.ns.Name + ":6379", "listName": q.name, "listLength": jobsPerPod}
}

// push writes the envelope that stands in for an AMQP message on Redis.
func (q celeryList) push(jobs []Job) {
	tb := q.redis.ns.tb
	tb.Helper()
	for _, job := range jobs {
		headers, body, err := job.celeryMessage()
		must(tb, err)
		envelope, err := json.Marshal(object{
			"body": body, "content-type": "application/json", "content-encoding": "utf-8", "headers": headers,
			"properties": object{
				"body_encoding": "base64", "delivery_tag": rand.Text(), "delivery_mode": 2, "priority": 0,
				"delivery_info": object{"exchange": "", "routing_key": q.name},
			},
		})
		must(tb, err)
		must(tb, q.redis.client.LPush(tb.Context(), q.name, envelope).Err())
	}
}

// celeryMessage returns the job as a task in version 2 of Celery's protocol.
func (j Job) celeryMessage() (headers object, body []byte, err error) {
	headers = object{"task": "job", "id": rand.Text()}
	if !j.Due.IsZero() {
		headers["eta"] = j.Due.UTC().Format("2006-01-02T15:04:05.000000+00:00")
	}
	body, err = json.Marshal([]any{j.arguments(), object{}, object{}})
	return headers, body, err
}
