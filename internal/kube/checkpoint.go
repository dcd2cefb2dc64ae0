package kube

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A Checkpoint is the ConfigMap of one workload. One that is nil has no news.
type Checkpoint struct {
	store    *store
	workload types.NamespacedName

	mu   sync.Mutex
	seen *stored
	// written is the last data that this replica sent, and waiting the next.
	written, waiting []byte
}

// Checkpoint returns that of a workload, or nil if the cluster keeps none.
func (c *Cluster) Checkpoint(namespace, name string) *Checkpoint {
	if c.store == nil {
		return nil
	}
	return &Checkpoint{store: c.store, workload: types.NamespacedName{Namespace: namespace, Name: name}}
}

// News returns the stored data, once for each time that someone else has written it.
func (k *Checkpoint) News() (data []byte, isNew bool) {
	if k == nil {
		return nil, false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	current := k.store.get(k.workload)
	if current == nil || current == k.seen {
		return nil, false
	}
	if isNew = !k.knows(current.data); isNew {
		k.clearWaiting()
	}
	k.seen = current
	return current.data, isNew
}

func (k *Checkpoint) knows(data []byte) bool {
	return (k.seen != nil && bytes.Equal(data, k.seen.data)) || (k.written != nil && bytes.Equal(data, k.written))
}

func (k *Checkpoint) clearWaiting() {
	if k.waiting != nil {
		k.waiting = nil
		k.store.unsaved.Add(-1)
	}
}

// Save queues the data, in place of any that is still waiting. It is dropped if
// someone else has written meanwhile, so that nothing is replaced before it was read.
func (k *Checkpoint) Save(data []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.waiting == nil {
		k.store.unsaved.Add(1)
	}
	k.waiting = data
	k.store.cluster.queue.Add(k)
}

func (k *Checkpoint) run(ctx context.Context, _ *Cluster) error {
	k.mu.Lock()
	data := k.waiting
	k.mu.Unlock()
	if data == nil {
		return nil
	}

	err := k.write(ctx, data)
	// A refusal would only be repeated, so the next Save is soon enough to try again.
	if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) {
		return fmt.Errorf("cannot save the checkpoint of %s: %w", k.workload, err)
	}
	if err != nil {
		k.store.refusals.Do(func() {
			k.store.cluster.log.Warn("a checkpoint was refused", "workload", k.workload.String(), "err", err)
		})
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if bytes.Equal(k.waiting, data) {
		k.clearWaiting()
	}
	return nil
}

func (k *Checkpoint) write(ctx context.Context, data []byte) error {
	s := k.store
	owner := s.ownerUID.Load()
	if owner == nil {
		return nil // the store has said why
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	next := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: s.nameOf(k.workload), Labels: map[string]string{checkpointLabel: s.owner.Name},
			Annotations:     map[string]string{savedAnnotation: time.Now().UTC().Format(time.RFC3339)},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: s.owner.Name, UID: *owner}},
		},
		BinaryData: map[string][]byte{checkpointKey: data},
	}

	current, err := s.client.Get(ctx, next.Name, metav1.GetOptions{})
	isMissing := apierrors.IsNotFound(err)
	switch {
	case err != nil && !isMissing:
		return err
	case !k.beginWrite(data, current):
		return nil
	case isMissing:
		_, err = s.client.Create(ctx, next, metav1.CreateOptions{FieldManager: "busyhold"})
	default:
		next.ResourceVersion = current.ResourceVersion
		_, err = s.client.Update(ctx, next, metav1.UpdateOptions{FieldManager: "busyhold"})
	}
	return err
}

// beginWrite reports whether the data is still wanted, and would replace nothing unread.
func (k *Checkpoint) beginWrite(data []byte, current *corev1.ConfigMap) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	// A ConfigMap that has lost its label will never be read.
	isWatched := current.Labels[checkpointLabel] == k.store.owner.Name
	if !bytes.Equal(data, k.waiting) || (isWatched && !k.knows(current.BinaryData[checkpointKey])) {
		return false
	}
	k.written = data // now, since the watch may show the write before it returns
	return true
}
