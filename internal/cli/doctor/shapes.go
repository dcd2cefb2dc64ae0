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
