package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/kube/marks"
	"github.com/busyhold/busyhold/internal/policy"
)

const (
	// sweepEvery catches annotations that fell out of use unnoticed.
	sweepEvery = 10 * time.Minute
	// sweepDelay lets a patch that was already on its way land first.
	sweepDelay = 2 * time.Second
	sweepPage  = 200
)

// owners says whether the ScaledObject for which annotations were written still has a use for them.
type owners interface {
	InUse(namespace string, owner marks.Owner) (bool, error)
	AwakeInUse(namespace, name string, owner marks.AwakeOwner) (bool, error)
}

// noOwners has no use for any annotation.
type noOwners struct{}

func (noOwners) InUse(string, marks.Owner) (bool, error)                   { return false, nil }
func (noOwners) AwakeInUse(string, string, marks.AwakeOwner) (bool, error) { return false, nil }

// SweepReleased keeps removing the annotations that their ScaledObject has no
// more use for, in the given namespaces or in all. It also keeps
// [Guard.MayPatchScaledObjects] up to date for them.
func (g *Guard) SweepReleased(cluster *kube.Cluster, namespaces []string) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](sweepDelay, time.Minute))
	context.AfterFunc(g.ctx, queue.ShutDown)
	sweepSoon := func(namespace string) { queue.AddAfter(namespace, sweepDelay) }
	for _, namespace := range kube.Scopes(namespaces) {
		g.running.Go(func() { wait.Until(func() { sweepSoon(namespace) }, sweepEvery, g.ctx.Done()) })
		g.running.Go(func() { wait.Until(func() { g.reviewRights(g.ctx, namespace) }, reviewRightsEvery, g.ctx.Done()) })
	}
	g.running.Go(func() {
		for {
			namespace, closed := queue.Get()
			if closed {
				return
			}
			_, objectsErr := g.sweepScaledObjects(g.ctx, namespace, cluster)
			_, podsErr := g.sweepPods(g.ctx, namespace, cluster)
			if err := errors.Join(objectsErr, podsErr); err == nil || g.ctx.Err() != nil {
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
	cluster.OnRelease(sweepSoon)
	cluster.OnUnusedAwake(sweepSoon)
}

// Restored counts the objects from which annotations were removed.
type Restored struct {
	Pods, ScaledObjects int
	// Unlisted says why ScaledObjects were passed over. Rights to pods alone
	// are enough where busyhold has never been allowed to annotate them.
	Unlisted error
}

// UnmarkAll removes all of busyhold's annotations in the given namespaces, or in all.
func (g *Guard) UnmarkAll(ctx context.Context, namespaces []string) (Restored, error) {
	var total Restored
	var errs []error
	for _, namespace := range kube.Scopes(namespaces) {
		objects, objectsErr := g.sweepScaledObjects(ctx, namespace, noOwners{})
		if errors.Is(objectsErr, errListing) && apierrors.IsForbidden(objectsErr) {
			total.Unlisted, objectsErr = objectsErr, nil
		}
		pods, podsErr := g.sweepPods(ctx, namespace, noOwners{})
		total.Pods += pods
		total.ScaledObjects += objects
		errs = append(errs, objectsErr, podsErr)
	}
	return total, errors.Join(errs...)
}

func (g *Guard) sweepPods(ctx context.Context, namespace string, owners owners) (int, error) {
	return sweep(ctx, g.pods, namespace, func(pod metav1.ObjectMeta) (marks.Patch, error) {
		annotations := marks.Of(pod.Annotations)
		owner, marked := annotations.Owner()
		if !marked {
			return nil, nil
		}
		used, err := owners.InUse(pod.Namespace, owner)
		// A pod that was relabelled out of its workload has no controller, and no trigger looks after it.
		orphaned := metav1.GetControllerOfNoCopy(&pod) == nil
		if err != nil || (used && !orphaned) {
			return nil, err
		}
		return annotations.Changes(marks.Owner{}, policy.Marks{}), nil
	})
}

func (g *Guard) sweepScaledObjects(ctx context.Context, namespace string, owners owners) (int, error) {
	restored, err := sweep(ctx, g.scaledObjects, namespace, func(object metav1.ObjectMeta) (marks.Patch, error) {
		awake := marks.AwakeOf(object.Annotations)
		if awake.Ours {
			if used, err := owners.AwakeInUse(object.Namespace, object.Name, awake.Owner); used || err != nil {
				return nil, err
			}
		}
		return awake.Clear(), nil
	})
	if apierrors.IsNotFound(err) {
		return restored, nil // KEDA is not installed
	}
	return restored, err
}

var errListing = errors.New("cannot list")

// An undoFunc returns the patch that an object needs, if any.
type undoFunc func(metav1.ObjectMeta) (marks.Patch, error)

// sweep applies undo to every object. It carries on past a failure, and returns the first.
func sweep(ctx context.Context, client metadata.Getter, namespace string, undo undoFunc) (restored int, failure error) {
	options := metav1.ListOptions{Limit: sweepPage}
	for {
		page, err := client.Namespace(namespace).List(ctx, options)
		if err != nil {
			return restored, fmt.Errorf("%w: %w", errListing, err)
		}
		for i := range page.Items {
			changed, err := restore(ctx, client, page.Items[i].ObjectMeta, undo)
			if changed {
				restored++
			}
			if failure == nil && err != nil {
				failure = fmt.Errorf("cannot restore %s/%s: %w", page.Items[i].Namespace, page.Items[i].Name, err)
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return restored, failure
		}
	}
}

func restore(ctx context.Context, client metadata.Getter, object metav1.ObjectMeta, undo undoFunc) (changed bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		patch, err := undo(object)
		if err != nil || len(patch) == 0 {
			return err
		}
		err = patchAnnotations(ctx, client, kube.RefOf(&object), patch)
		if apierrors.IsConflict(err) {
			if current, err := client.Namespace(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{}); err == nil {
				object = current.ObjectMeta
			}
		}
		changed = err == nil
		return err
	})
	return changed, err
}
