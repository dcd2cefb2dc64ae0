package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/cli/yamledit"
	"github.com/busyhold/busyhold/internal/kube/keda"
)

// transferHPA has KEDA take over an HPA. Its webhook refuses a second autoscaler.
const transferHPA = "scaledobject.keda.sh/transfer-hpa-ownership"

// hpaShape reads autoscaling/v2, and the one field by which v1 differs.
type hpaShape struct {
	Spec struct {
		autoscalingv2.HorizontalPodAutoscalerSpec

		TargetCPU *int32 `json:"targetCPUUtilizationPercentage"`
	} `json:"spec"`
}

// newScaledObject starts one that scales the workload as it is scaled now: by an HPA, or not at all.
func (p *plan) newScaledObject(ctx context.Context) error {
	w := p.workload
	meta := yamledit.With("name", w.Name)
	if p.workloadOut.Has("metadata", "namespace") {
		meta = meta.With("namespace", w.Namespace)
	}
	target := yamledit.With("name", w.Name)
	if w.Kind != manifest.DeploymentKind.GroupKind() {
		target = yamledit.With("kind", w.Kind.Kind).With("name", w.Name)
	}
	kind := manifest.ScaledObjectKind
	p.scaledOut = &Object{
		name: (&manifest.Object{Kind: kind.GroupKind(), Namespace: w.Namespace, Name: w.Name}).String(),
		Document: yamledit.New(yamledit.With("apiVersion", kind.GroupVersion().String()).With("kind", kind.Kind).
			With("metadata", meta).With("spec", yamledit.With("scaleTargetRef", target))),
	}
	if namesake, err := p.scope.Store.Get(ctx, kind, w.Name, w); err == nil {
		return fmt.Errorf("%s has the name that its ScaledObject would get, and scales something else", namesake)
	}

	hpas, err := p.scope.Store.List(ctx, manifest.HPAKind, w)
	if err != nil {
		return err
	}
	for _, o := range hpas {
		hpa, err := manifest.Decode[hpaShape](o)
		if err != nil {
			return err
		}
		if ref := hpa.Spec.ScaleTargetRef; targetRef(w).Is(keda.TargetRef{Kind: ref.Kind, Name: ref.Name}) {
			return p.takeOverHPA(o, hpa)
		}
	}
	return p.fixReplicas()
}

func (p *plan) fixReplicas() error {
	replicas := ptr.Deref(p.replicas, 1)
	if replicas == 0 && p.opts.Observe {
		return errors.New("it has 0 replicas, and the ScaledObject of a trial would start one")
	}
	if p.opts.Observe {
		p.note("It has no autoscaler, so the trial's ScaledObject holds it at its present replicas, %d.", replicas)
	}
	spec := p.scaledOut.At("spec")
	spec.Set("minReplicaCount", max(replicas, 1))
	spec.Set("maxReplicaCount", max(replicas, 1))
	return nil
}

func (p *plan) takeOverHPA(o *manifest.Object, hpa *hpaShape) error {
	written, err := o.Edit()
	if err != nil {
		return err
	}
	p.scaledOut.At("metadata", "annotations").Set(transferHPA, "true")
	spec := p.scaledOut.At("spec")
	spec.Set("minReplicaCount", ptr.Deref(hpa.Spec.MinReplicas, 1))
	spec.Set("maxReplicaCount", hpa.Spec.MaxReplicas)
	config := spec.At("advanced", "horizontalPodAutoscalerConfig")
	config.Set("name", o.Name)
	if written.Has("spec", "behavior") {
		config.Set("behavior", written.Get("spec", "behavior"))
	}

	const defaultCPU = 80
	metrics := hpa.Spec.Metrics
	if len(metrics) == 0 {
		target := autoscalingv2.MetricTarget{AverageUtilization: cmp.Or(hpa.Spec.TargetCPU, new(int32(defaultCPU)))}
		metrics = []autoscalingv2.MetricSpec{{Resource: &autoscalingv2.ResourceMetricSource{Name: "cpu", Target: target}}}
	}
	for i, metric := range metrics {
		switch item, ok := resourceTrigger(metric); {
		case ok:
			spec.Append("triggers", item)
		case p.opts.Observe:
			return fmt.Errorf("a trial needs KEDA to take over HPA %s, and KEDA has no trigger for its metrics[%d], of type %s", o.Name, i, metric.Type)
		default:
			p.note("metrics[%d] of HPA %s, of type %s, is not carried over: KEDA has no trigger for it.", i, o.Name, metric.Type)
		}
	}
	p.note("KEDA takes over HPA %s, with its limits. Remove it from your manifests, or each apply will undo that.", o.Name)
	return nil
}

// resourceTrigger returns KEDA's trigger for a metric of cpu or memory.
func resourceTrigger(metric autoscalingv2.MetricSpec) (yamledit.Map, bool) {
	source := metric.ContainerResource
	if metric.Resource != nil {
		source = &autoscalingv2.ContainerResourceMetricSource{Name: metric.Resource.Name, Target: metric.Resource.Target}
	}
	var metricType autoscalingv2.MetricTargetType
	var metadata yamledit.Map
	switch {
	case source == nil:
		return nil, false
	case source.Target.AverageUtilization != nil:
		metricType, metadata = autoscalingv2.UtilizationMetricType, yamledit.With("value", strconv.Itoa(int(*source.Target.AverageUtilization)))
	case source.Target.AverageValue != nil:
		metricType, metadata = autoscalingv2.AverageValueMetricType, yamledit.With("value", source.Target.AverageValue.String())
	default:
		return nil, false
	}
	if source.Container != "" {
		metadata = metadata.With("containerName", source.Container)
	}
	return yamledit.With("type", source.Name).With("metricType", metricType).With("metadata", metadata), true
}
