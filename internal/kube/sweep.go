package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"

	"github.com/busyhold/busyhold/internal/kube/marks"
	"github.com/busyhold/busyhold/internal/policy"
)

const (
	// sweepEvery catches annotations that fell out of use unnoticed.
	sweepEvery = 10 * time.Minute
	// sweepDelay lets a patch that was already on its way land first.
	sweepDelay = 2 * time.Second
)

// Restored counts the objects from which annotations were removed.
type Restored struct{ Pods, ScaledObjects int }

// Unmark removes all of busyhold's annotations in the given namespaces, or in all.
func Unmark(ctx context.Context, config *rest.Config, namespaces []string) (Restored, error) {
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return Restored{}, fmt.Errorf("connecting to Kubernetes: %w", err)
	}
	s := sweeper{client: client, lookUp: func(string, string) (*ScaledObject, error) { return nil, nil }}
	for _, namespace := range namespacesOrAll(namespaces) {
		err = errors.Join(err, s.sweep(ctx, namespace))
	}
	return s.restored, err
}

// A sweep is the task of removing the annotations that no trigger would ever clear.
type sweep struct{ namespace string }

func (t sweep) run(ctx context.Context, c *Cluster) error {
	s := sweeper{client: c.writer, lookUp: func(namespace, name string) (*ScaledObject, error) {
		scope, err := c.scope(namespace)
		if err != nil {
			return nil, err
		}
		return scope.objects.get(namespace, name), nil
	}}
	return s.sweep(ctx, t.namespace)
}

func (c *Cluster) sweepSoon(namespace string) { c.queue.AddAfter(sweep{namespace}, sweepDelay) }

// sweepIfReleased sees each change to a ScaledObject.
func (c *Cluster) sweepIfReleased(before, after *ScaledObject) {
	releasesPods := before.marksPods() && !after.usesMarksOf(before.Owner())
	if releasesPods || (after.hasUnusedAwake() && !before.hasUnusedAwake()) {
		c.sweepSoon(cmp.Or(after, before).Namespace)
	}
}

type sweeper struct {
	client metadata.Interface
	// lookUp returns the ScaledObject that may have a use for some annotations, or nil.
	lookUp   func(namespace, name string) (*ScaledObject, error)
	restored Restored
}

func (s *sweeper) sweep(ctx context.Context, namespace string) error {
	objectsErr := undoEach(ctx, s.client.Resource(scaledObjects), namespace, s.undoAwake, &s.restored.ScaledObjects)
	if apierrors.IsNotFound(objectsErr) {
		objectsErr = nil // KEDA is not installed
	}
	return errors.Join(objectsErr, undoEach(ctx, s.client.Resource(podsResource), namespace, s.undoMarks, &s.restored.Pods))
}

// An undoFunc returns the patch that an object needs, if any.
type undoFunc func(*metav1.ObjectMeta) (marks.Patch, error)

func (s *sweeper) undoMarks(pod *metav1.ObjectMeta) (marks.Patch, error) {
	annotations := marks.Of(pod.Annotations)
	owner, marked := annotations.Owner()
	if !marked {
		return nil, nil
	}
	o, err := s.lookUp(pod.Namespace, owner.ScaledObject)
	// A pod that was relabelled out of its workload has no controller, and no trigger looks after it.
	orphaned := metav1.GetControllerOfNoCopy(pod) == nil
	if err != nil || (o.usesMarksOf(owner) && !orphaned) {
		return nil, err
	}
	return annotations.Changes(marks.Owner{}, policy.Marks{}), nil
}

func (s *sweeper) undoAwake(object *metav1.ObjectMeta) (marks.Patch, error) {
	awake := marks.AwakeOf(object.Annotations)
	if awake.Ours() {
		if o, err := s.lookUp(object.Namespace, object.Name); err != nil || o.MayKeepAwake(awake.Owner) {
			return nil, err
		}
	}
	return awake.Clear(), nil
}

// undoEach counts the objects that it changes. It carries on past a failure, and returns the first.
func undoEach(ctx context.Context, client metadata.Getter, namespace string, undo undoFunc, changed *int) error {
	var failure error
	list := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.Namespace(namespace).List(ctx, options)
	})
	list.PageSize, list.PageBufferSize = 200, 0 // annotations can be large
	err := list.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		object := item.(*metav1.PartialObjectMetadata)
		if patched, err := restore(ctx, client, &object.ObjectMeta, undo); err != nil {
			failure = cmp.Or(failure, fmt.Errorf("cannot restore %s/%s: %w", object.Namespace, object.Name, err))
		} else if patched {
			*changed++
		}
		return nil
	})
	return cmp.Or(err, failure)
}

func restore(ctx context.Context, client metadata.Getter, object *metav1.ObjectMeta, undo undoFunc) (patched bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		patch, err := undo(object)
		if err != nil || len(patch) == 0 {
			return err
		}
		err = patchAnnotations(ctx, client, RefOf(object), patch)
		if apierrors.IsConflict(err) {
			if current, err := client.Namespace(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{}); err == nil {
				object = &current.ObjectMeta
			}
		}
		patched = err == nil
		return err
	})
	return patched, err
}
