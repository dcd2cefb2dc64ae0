package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/marks"
	"github.com/busyhold/busyhold/internal/policy"
)

const (
	// sweepEvery catches what was released while no replica was running.
	sweepEvery = 10 * time.Minute
	// sweepDelay lets a patch that was already on its way land first.
	sweepDelay = 2 * time.Second
	sweepPage  = 200
)

// SweepReleased keeps removing the marks that their ScaledObject has no more
// use for, in the given namespaces or in all.
func (g *Guard) SweepReleased(cluster *kube.Cluster, namespaces []string) error {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](sweepDelay, time.Minute))
	g.running.Go(func() {
		defer queue.ShutDown()
		for delay := sweepDelay; g.pause(delay); delay = sweepEvery {
			for _, namespace := range kube.Scopes(namespaces) {
				queue.Add(namespace)
			}
		}
	})
	g.running.Go(func() {
		for {
			namespace, closed := queue.Get()
			if closed {
				return
			}
			if _, err := g.sweep(g.ctx, namespace, cluster.InUse); err == nil || g.ctx.Err() != nil {
				queue.Forget(namespace)
			} else {
				if queue.NumRequeues(namespace) == 0 {
					g.log.Warn("cannot clear unused marks; will try again", "namespace", namespace, "err", err)
				}
				queue.AddRateLimited(namespace)
			}
			queue.Done(namespace)
		}
	})
	return cluster.OnRelease(func(namespace string) { queue.AddAfter(namespace, sweepDelay) })
}

// UnmarkAll removes every mark in the given namespaces, or in all, and returns
// how many pods it restored.
func (g *Guard) UnmarkAll(ctx context.Context, namespaces []string) (int, error) {
	var total int
	var errs []error
	for _, namespace := range kube.Scopes(namespaces) {
		n, err := g.sweep(ctx, namespace, func(string, marks.Owner) (bool, error) { return false, nil })
		total, errs = total+n, append(errs, err)
	}
	return total, errors.Join(errs...)
}

// sweep carries on past a pod that it cannot restore.
func (g *Guard) sweep(ctx context.Context, namespace string, inUse func(string, marks.Owner) (bool, error)) (restored int, failure error) {
	options := metav1.ListOptions{Limit: sweepPage}
	for {
		page, err := g.pods.Namespace(namespace).List(ctx, options)
		if err != nil {
			return restored, fmt.Errorf("listing pods: %w", err)
		}
		for i := range page.Items {
			pod := page.Items[i].ObjectMeta
			owner, marked := marks.Of(pod.Annotations).Owner()
			if !marked {
				continue
			}
			used, err := inUse(pod.Namespace, owner)
			// A pod that was relabelled out of its workload has no trigger to unpin it.
			if err == nil && (!used || metav1.GetControllerOfNoCopy(&pod) == nil) {
				if err = g.restore(ctx, pod); err == nil {
					restored++
				}
			}
			if failure == nil {
				failure = err
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return restored, failure
		}
	}
}

func (g *Guard) restore(ctx context.Context, pod metav1.ObjectMeta) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		err := g.patch(ctx, pod, marks.Of(pod.Annotations).Changes(marks.Owner{}, policy.Marks{}))
		if apierrors.IsConflict(err) {
			if current, err := g.pods.Namespace(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{}); err == nil {
				pod = current.ObjectMeta
			}
		}
		return err
	})
}
