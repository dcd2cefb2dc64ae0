package guard

import (
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/kube/marks"
)

const (
	keeperWorkers = 4
	// A failed write is retried after a delay that doubles between these two.
	firstKeeperRetry, lastKeeperRetry = 250 * time.Millisecond, 30 * time.Second
)

// A Keeper writes the keep-awake annotations of one ScaledObject.
type Keeper struct {
	guard *Guard

	mu     sync.Mutex
	object kube.Ref
	patch  marks.Patch
	// outdated is a resourceVersion that the object is known to have moved on
	// from. Our cache may show it a little longer, and a patch to it would fail.
	outdated string
	err      error
}

// NewKeeper returns a keeper, which holds nothing while it has nothing to write.
func (g *Guard) NewKeeper() *Keeper { return &Keeper{guard: g} }

// Set replaces the patch that is waiting, and an empty one withdraws it. The
// patch is made only if the object has not changed since it was read, so Set
// has to be called again for as long as the patch is wanted.
func (k *Keeper) Set(object kube.Ref, patch marks.Patch) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.object, k.patch = object, patch
	switch {
	case len(patch) == 0:
		k.err = nil
	case k.err == nil: // otherwise a retry is already scheduled
		k.guard.keepers.Add(k)
	}
}

// Withdraw drops the patch that is waiting.
func (k *Keeper) Withdraw() { k.Set(kube.Ref{}, nil) }

// Pending reports whether a patch is waiting.
func (k *Keeper) Pending() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.patch) > 0
}

// Err returns why the patch that is waiting could not be made.
func (k *Keeper) Err() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.err
}

func (g *Guard) runKeepers() {
	for {
		k, closed := g.keepers.Get()
		if closed {
			return
		}
		if err := k.write(); err != nil {
			g.keepers.AddRateLimited(k)
		} else {
			g.keepers.Forget(k)
		}
		g.keepers.Done(k)
	}
}

func (k *Keeper) write() error {
	k.mu.Lock()
	object, patch := k.object, k.patch
	if len(patch) == 0 || object.ResourceVersion == k.outdated {
		k.mu.Unlock()
		return nil
	}
	k.mu.Unlock()

	err := patchAnnotations(k.guard.ctx, k.guard.scaledObjects, object, patch)

	k.mu.Lock()
	defer k.mu.Unlock()
	// A conflict is no failure: KEDA often updates the status, and the next Set brings the new version.
	if err == nil || apierrors.IsConflict(err) {
		k.outdated, k.err = object.ResourceVersion, nil
		return nil
	}
	if k.err == nil && k.guard.ctx.Err() == nil {
		k.guard.log.Warn("cannot write the keep-awake annotation; will try again", "namespace", object.Namespace, "name", object.Name, "err", err)
	}
	k.err = fmt.Errorf("cannot patch the ScaledObject: %w", err)
	return k.err
}
