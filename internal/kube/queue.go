package kube

import (
	"context"
	"encoding/json"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"

	"github.com/busyhold/busyhold/internal/kube/marks"
)

const (
	// writers are enough that a workload whose writes hang, as on a slow webhook, holds up no other.
	writers      = 16
	writeTimeout = 10 * time.Second
	// A task that fails is retried after a delay that doubles between these two.
	firstRetry, lastRetry = time.Second, 15 * time.Second
)

// A task is something to write: an [outbox], a [sweep], a [Checkpoint] or their [store].
// The queue holds each once, and never runs it twice at a time.
type task interface {
	run(ctx context.Context, c *Cluster) error
}

type queue = workqueue.TypedRateLimitingInterface[task]

func newQueue() queue {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[task](firstRetry, lastRetry))
}

func (c *Cluster) startWriters() {
	for range writers {
		c.running.Go(c.runTasks)
	}
}

func (c *Cluster) runTasks() {
	for {
		t, closed := c.queue.Get()
		if closed {
			return
		}
		if err := t.run(c.ctx, c); err == nil || c.ctx.Err() != nil {
			c.queue.Forget(t)
		} else {
			if c.queue.NumRequeues(t) == 0 {
				c.log.Warn("cannot write to Kubernetes; will try again", "err", err)
			}
			c.queue.AddRateLimited(t)
		}
		c.queue.Done(t)
	}
}

// patchAnnotations is the only way in which busyhold changes an object of the user's. It fails with a conflict
// if the object has changed since it was read. One that has been deleted needs no patch.
func patchAnnotations(ctx context.Context, client metadata.Getter, object Ref, annotations marks.Patch) error {
	var body struct {
		Metadata struct {
			ResourceVersion string      `json:"resourceVersion"`
			Annotations     marks.Patch `json:"annotations"`
		} `json:"metadata"`
	}
	body.Metadata.ResourceVersion, body.Metadata.Annotations = object.ResourceVersion, annotations
	data, _ := json.Marshal(body) // strings always encode

	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_, err := client.Namespace(object.Namespace).Patch(ctx, object.Name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: "busyhold"})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
