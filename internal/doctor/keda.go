package doctor

import (
	"cmp"
	"encoding/json"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// scaled holds what the checks read of a ScaledObject or a ScaledJob.
// Importing KEDA's own types would dictate our Go version.
type scaled struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Triggers []triggerSpec `json:"triggers"`

		ScaleTargetRef   targetRef `json:"scaleTargetRef"`
		CooldownPeriod   *int      `json:"cooldownPeriod"`
		IdleReplicaCount *int      `json:"idleReplicaCount"`
		MinReplicaCount  int       `json:"minReplicaCount"`
		MaxReplicaCount  *int      `json:"maxReplicaCount"`
		Fallback         *struct {
			Replicas int    `json:"replicas"`
			Behavior string `json:"behavior"`
		} `json:"fallback"`
		Advanced struct {
			HPA struct {
				Name     string                                         `json:"name"`
				Behavior *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"behavior"`
			} `json:"horizontalPodAutoscalerConfig"`
			ScalingModifiers struct {
				Formula string `json:"formula"`
			} `json:"scalingModifiers"`
		} `json:"advanced"`

		// A ScaledJob has these two in place of the above.
		JobTargetRef           workloadSpec `json:"jobTargetRef"`
		EnvSourceContainerName string       `json:"envSourceContainerName"`
	} `json:"spec"`

	Status struct {
		HPAName    string      `json:"hpaName"`
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

func (s *scaled) maxReplicas() int { return ptr.Deref(s.Spec.MaxReplicaCount, 100) }

func (s *scaled) sleeps() bool {
	return ptr.Deref(s.Spec.IdleReplicaCount, s.Spec.MinReplicaCount) == 0
}

func (s *scaled) hpaName() string {
	return cmp.Or(s.Status.HPAName, s.Spec.Advanced.HPA.Name, "keda-hpa-"+s.Name)
}

type condition struct {
	Type    string                 `json:"type"`
	Status  metav1.ConditionStatus `json:"status"`
	Reason  string                 `json:"reason"`
	Message string                 `json:"message"`
}

type targetRef struct {
	APIVersion             string `json:"apiVersion"`
	Kind                   string `json:"kind"`
	Name                   string `json:"name"`
	EnvSourceContainerName string `json:"envSourceContainerName"`
}

func (r targetRef) kind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(cmp.Or(r.APIVersion, apps.String()), cmp.Or(r.Kind, deploymentKind.Kind))
}

func (r targetRef) is(other targetRef) bool {
	return r.Name == other.Name && r.kind().Kind == other.kind().Kind
}

func (r targetRef) String() string { return r.kind().Kind + " " + r.Name }

// workload is anything with a pod template in the usual place.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec workloadSpec `json:"spec"`
}

type workloadSpec struct {
	Template corev1.PodTemplateSpec `json:"template"`
}

type triggerSpec struct {
	Type             string `json:"type"`
	Name             string `json:"name"`
	MetricType       string `json:"metricType"`
	UseCachedMetrics bool   `json:"useCachedMetrics"`
	// Metadata is raw so that a number without quotes is a finding, not a failure.
	Metadata          map[string]json.RawMessage `json:"metadata"`
	AuthenticationRef *struct {
		Name string `json:"name"`
		Kind string `json:"kind"`
	} `json:"authenticationRef"`
}

func (t triggerSpec) value(key string) string { return strings.TrimSpace(scalar(t.Metadata[key])) }

// authentication is a TriggerAuthentication or a ClusterTriggerAuthentication.
type authentication struct {
	Spec struct {
		SecretTargetRef          []authParameter `json:"secretTargetRef"`
		ConfigMapTargetRef       []authParameter `json:"configMapTargetRef"`
		Env                      []authParameter `json:"env"`
		BoundServiceAccountToken []authParameter `json:"boundServiceAccountToken"`
		HashiCorpVault           vault           `json:"hashiCorpVault"`
		AzureKeyVault            vault           `json:"azureKeyVault"`
		GCPSecretManager         vault           `json:"gcpSecretManager"`
		AWSSecretManager         vault           `json:"awsSecretManager"`
	} `json:"spec"`
}

type vault struct {
	Secrets []authParameter `json:"secrets"`
}

type authParameter struct {
	Parameter string `json:"parameter"`
	Name      string `json:"name"`
	Key       string `json:"key"`
	// isVariable means that Name is a variable of the worker, and not a Secret or ConfigMap.
	isVariable bool
}
