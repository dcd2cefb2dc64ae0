package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/trigger"
)

// A subject is a workload, with its ScaledObject if it has one.
type subject struct {
	workload, scaledObject *manifest.Object
	scope                  manifest.Scope
	// missing says why workload is nil.
	missing error

	// scaling is the ScaledObject's content, or zero.
	scaling  *keda.Object
	pod      *manifest.Pod
	replicas *int
}

func (s *subject) String() string { return cmp.Or(s.workload, s.scaledObject).String() }

func (s *subject) isCalled(name string) bool {
	return name == "" || s.scaling.Name == name || s.scaling.Spec.ScaleTargetRef.Name == name
}

func findSubjects(ctx context.Context, store manifest.Store, name string) ([]*subject, error) {
	scaled, err := scaledSubjects(ctx, store)
	if err != nil {
		return nil, err
	}
	subjects := slices.DeleteFunc(slices.Clone(scaled), func(s *subject) bool { return !s.isCalled(name) })
	for _, s := range subjects {
		ref := s.scaling.Spec.ScaleTargetRef
		s.workload, s.missing = store.Get(ctx, ref.GroupVersionKind(), ref.Name, s.scaledObject)
	}
	if name == "" || len(subjects) == 0 {
		unscaled, err := unscaledSubjects(ctx, store, name, scaled)
		if err != nil {
			return nil, err
		}
		subjects = append(subjects, unscaled...)
	}
	if len(subjects) == 0 {
		return nil, errors.New(strings.TrimSuffix("found no Deployment, StatefulSet or ScaledObject called "+name, " called "))
	}
	return oneForEachWorkload(subjects)
}

func scaledSubjects(ctx context.Context, store manifest.Store) ([]*subject, error) {
	objects, err := manifest.Find(ctx, store, manifest.ScaledObjectKind, "")
	if errors.Is(err, manifest.ErrNotFound) {
		return nil, fmt.Errorf("%w; is KEDA installed?", err)
	} else if err != nil {
		return nil, err
	}
	subjects := make([]*subject, len(objects))
	for i, o := range objects {
		scaling, err := manifest.Decode[keda.Object](o)
		if err != nil {
			return nil, err
		}
		subjects[i] = &subject{scaledObject: o, scaling: scaling, scope: manifest.Scope{Store: store, From: o}}
	}
	return subjects, nil
}

func unscaledSubjects(ctx context.Context, store manifest.Store, name string, scaled []*subject) (subjects []*subject, err error) {
	for _, kind := range []schema.GroupVersionKind{manifest.DeploymentKind, manifest.StatefulSetKind} {
		objects, err := manifest.Find(ctx, store, kind, name)
		if err != nil && !errors.Is(err, manifest.ErrNotFound) && !errors.Is(err, manifest.ErrNotInFiles) {
			return nil, err
		}
		for _, o := range objects {
			if !slices.ContainsFunc(scaled, func(s *subject) bool { return s.scales(o) }) {
				subjects = append(subjects, &subject{workload: o, scaling: &keda.Object{}, scope: manifest.Scope{Store: store, From: o}})
			}
		}
	}
	return subjects, nil
}

func (s *subject) scales(o *manifest.Object) bool {
	namespace := s.scaledObject.Namespace
	sameNamespace := namespace == "" || o.Namespace == "" || namespace == o.Namespace
	return sameNamespace && s.scaling.Spec.ScaleTargetRef.Is(targetRef(o))
}

func targetRef(o *manifest.Object) keda.TargetRef {
	return keda.TargetRef{Kind: o.Kind.Kind, Name: o.Name}
}

// oneForEachWorkload keeps the last version of a ScaledObject that is given twice, as kubectl apply would.
func oneForEachWorkload(subjects []*subject) (kept []*subject, err error) {
	for _, s := range subjects {
		i := slices.IndexFunc(kept, func(earlier *subject) bool { return s.workload != nil && earlier.workload == s.workload })
		switch {
		case i < 0:
			kept = append(kept, s)
		case kept[i].scaling.Name == s.scaling.Name:
			kept[i] = s
		default:
			return nil, fmt.Errorf("ScaledObjects %s and %s both scale %s; delete one", kept[i].scaling.Name, s.scaling.Name, s)
		}
	}
	return kept, nil
}

type workloadShape struct {
	Spec struct {
		Replicas *int                   `json:"replicas"`
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

func (s *subject) load() error {
	if errors.Is(s.missing, manifest.ErrNotInFiles) {
		return fmt.Errorf("%w: %w; add it with another -f", errLeftAlone, s.missing)
	} else if s.missing != nil {
		return s.missing
	}
	if s.workload.Name == "" {
		return errors.New("it has no metadata.name")
	}
	shape, err := manifest.Decode[workloadShape](s.workload)
	if err != nil {
		return err
	}
	template := &shape.Spec.Template
	if len(template.Spec.Containers) == 0 {
		return fmt.Errorf("%w: it has no containers; if it is a patch, render the manifests first", errLeftAlone)
	}
	s.replicas = shape.Spec.Replicas
	s.pod = manifest.NewPod(s.scope, template, s.scaling.Spec.ScaleTargetRef.EnvSourceContainerName)
	if s.pod.EnvContainer() == nil {
		return errors.New("envSourceContainerName names none of its containers")
	}
	if s.mayChooseEnvContainer() {
		s.pod = manifest.NewPod(s.scope, template, s.pod.Workers("")[0].Name)
	}
	return nil
}

// mayChooseEnvContainer reports whether nothing depends yet on which container KEDA reads variables from.
func (s *subject) mayChooseEnvContainer() bool {
	for _, t := range s.scaling.Spec.Triggers {
		for key := range t.RawMetadata {
			if strings.HasSuffix(key, "FromEnv") {
				return false
			}
		}
	}
	return s.scaling.Spec.ScaleTargetRef.EnvSourceContainerName == ""
}

func (s *subject) usesBusyhold() bool { return slices.ContainsFunc(s.scaling.Spec.Triggers, isOurs) }

func isOurs(t keda.Trigger) bool { return trigger.IsOurs(t.Type, t.Metadata()) }

func isObserver(t keda.Trigger) bool { return isOurs(t) && trigger.Observes(t.Metadata()) }
