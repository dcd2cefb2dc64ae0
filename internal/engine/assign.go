package engine

import (
	"slices"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/policy"
)

// assign works out which of the requests seen stands for each of the object's
// triggers. An edit or a new secret leaves an older one behind for a while.
func (w *workload) assign(object *kube.ScaledObject) []*tracked {
	for _, t := range w.triggers {
		t.slot = -1
	}
	if object == nil {
		return nil
	}
	owners := make([]*tracked, len(object.Triggers))
	for i, spec := range object.Triggers {
		for _, t := range w.triggers {
			if t.slot < 0 && spec.Sends(t.metadata) && (owners[i] == nil || t.askedAt.After(owners[i].askedAt)) {
				owners[i] = t
			}
		}
		if owners[i] != nil {
			owners[i].slot, owners[i].index = i, spec.Index
		}
	}
	return owners
}

func (w *workload) targetOf(t *tracked, view kube.View) policy.Target {
	sends := func(spec kube.Trigger) bool { return spec.Sends(t.metadata) }
	switch {
	case t.slot < 0 && view.Job != nil && slices.ContainsFunc(view.Job.Triggers, sends):
		return policy.Target{Job: true}
	case view.Err != nil:
	case t.slot < 0:
		return policy.Target{Unknown: "the ScaledObject of this name has no such trigger"}
	default:
		if err := w.marker.Err(); err != nil {
			view.Target.PatchError = err.Error()
		}
	}
	return view.Target
}
