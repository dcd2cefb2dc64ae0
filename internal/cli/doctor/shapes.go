package doctor

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// workload is anything with a pod template in the usual place.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec workloadSpec `json:"spec"`
}

type workloadSpec struct {
	Template corev1.PodTemplateSpec `json:"template"`
}

// scaledJob is where a ScaledJob has its pod template.
type scaledJob struct {
	Spec struct {
		JobTargetRef workloadSpec `json:"jobTargetRef"`
	} `json:"spec"`
}

// rawTriggers keeps the fields of a trigger that KEDA's type would drop.
type rawTriggers struct {
	Spec struct {
		Triggers []map[string]json.RawMessage `json:"triggers"`
	} `json:"spec"`
}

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
